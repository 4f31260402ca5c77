"""Random programs whose warps have different jobs: loops, arms and exits, around work and meetings."""

from typing import NamedTuple

import numpy as np

from tests.executors import launch_of
from tests.fuzz.cooperation.blueprint import CELL, FIRST_PHASE, OF_THE_BLOCK, Blueprint
from tests.fuzz.cooperation.meetings import meeting
from tests.fuzz.cooperation.work import KEPT_BITS, SET_BITS, Work, listed
from translator.execute.launch import Launch

BLOCKS = 2
_MOST_ITERATIONS = 4
_HEADER = ".version 8.7\n.target sm_90\n.address_size 64"
_FUNCTION = ".func put(.reg .b64 %at, .reg .b32 %word) { st.global.u32 [%at], %word; ret; }"


class Line(NamedTuple):
    text: str
    #: The program is as free of races without it.
    is_optional: bool = False


class Program(NamedTuple):
    lines: list[Line]
    launch: Launch

    @property
    def text(self):
        return "".join(f"{line.text}\n" for line in self.lines)


def random_program(rng):
    blueprint = Blueprint(rng)
    words = np.random.default_rng(rng.getrandbits(32)).integers(0, 2**32, (BLOCKS, blueprint.sizes["global"] // 4))
    if blueprint.matrices == "f16":
        words = words & KEPT_BITS | SET_BITS
    words[:, : blueprint.stored["global"].offset // 4] = 0
    iterations = rng.randint(1, _MOST_ITERATIONS - 1)
    launch = launch_of(words.astype(np.uint32), iterations, threads=blueprint.threads, blocks=BLOCKS)
    return Program(_Writer(rng, blueprint).kernel(), launch)


class _Writer:
    """Writes a kernel from the top down.

    A phase has one group of copies, so groups and meetings alternate. `_has_copied` says which comes next, and is made
    the same on all the ways into a join. A loop that starts with a meeting has its barrier at the head.
    """

    def __init__(self, rng, blueprint):
        self._rng = rng
        self._blueprint = blueprint
        self._work = Work(rng, blueprint)
        self._lines = []
        self._has_copied = False
        #: The most meetings that any warp may have had.
        self._meetings = 0
        #: The chance that a stretch of code keeps away from global memory, but for its copies.
        self._quietness = 0.65

    def kernel(self):
        blueprint = self._blueprint
        directive = f".reqntid {blueprint.threads}" if blueprint.states_its_block else ""
        self._add(_HEADER, _FUNCTION if blueprint.has_calls else "")
        self._add(f".entry k(.param .u64 data, .param .u32 iterations) {directive}", "{")
        self._prologue()
        for _ in range(self._rng.randint(1, 3)):
            self._part(depth=0)
        self._add("$end: cp.async.wait_all;")
        if blueprint.meeting not in OF_THE_BLOCK:
            self._add("$catch_up:", meeting(self._rng, blueprint))
            self._add(f"setp.le.u32 %go, %phase, {FIRST_PHASE + self._meetings}; @%go bra $catch_up;")
        self._epilogue()
        self._add("}")
        return self._lines

    def _add(self, *texts):
        self._lines += map(Line, texts)

    def _prologue(self):
        blueprint = self._blueprint
        size = blueprint.sizes["shared"]
        self._add(
            f".shared .align 128 .b8 rings[{size}]; .reg .pred %is_first, %go; .reg .b64 %global, %own;",
            ".reg .b32 %thread, %warp, %block, %team, %leader, %rank, %shared, %phase, %hash, %iterations, %n;",
            ".reg .b32 %a<4>, %b<4>, %c<8>;",
            "ld.param.u64 %global, [data]; ld.param.u32 %iterations, [iterations]; mov.u32 %shared, rings;",
            "mov.u32 %thread, %tid.x; mov.u32 %block, %ctaid.x; shr.u32 %warp, %thread, 5;",
            f"div.u32 %team, %warp, {blueprint.team_warps}; mul.lo.u32 %leader, %team, {blueprint.team_threads};",
            "sub.u32 %rank, %thread, %leader; and.b32 %n, %thread, 31; setp.eq.u32 %is_first, %n, 0;",
            f"mad.wide.u32 %global, %block, {blueprint.sizes['global']}, %global;",
            f"mad.wide.u32 %own, %thread, {CELL}, %global; mov.u32 %phase, {FIRST_PHASE};",
            f"ld.global.v4.b32 {listed('a', 0, 4)}, [%own+{blueprint.inputs.offset}]; add.u32 %hash, %a0, %thread;",
            " ".join(f"mov.b32 %b{index}, %a{3 - index};" for index in range(4)),
            " ".join(f"mov.b32 %c{index}, 0;" for index in range(8)),
            f"mad.lo.u32 %n, %thread, {CELL}, %shared;",
        )
        for offset in range(blueprint.stored["shared"].offset, size, blueprint.slot_bytes):
            self._add(f"st.shared.v4.b32 [%n+{offset}], {listed('a', 0, 4)};")
        self._add("mad.lo.u32 %n, %team, 8, %shared; setp.eq.u32 %go, %rank, 0;")
        if blueprint.meeting == "mbarrier":
            self._add(f"@%go mbarrier.init.shared.b64 [%n], {blueprint.team_threads};")
        elif blueprint.meeting == "shared flag":
            self._add("@%go st.shared.u32 [%n], 0;")
        self._add("fence.proxy.async;" if blueprint.has_bulk_stores else "", "bar.sync 0;")
        if blueprint.meeting in OF_THE_BLOCK and self._rng.random() < 0.15:
            self._add(f"setp.eq.u32 %go, %warp, {self._rng.randrange(blueprint.warps)}; @%go ret;")

    def _epilogue(self):
        """A warp's exit orders nothing, so it meets the others once more after its last work."""
        blueprint = self._blueprint
        self._add(meeting(self._rng, blueprint), f"st.global.u32 [%own+{blueprint.results}], %hash;")
        for index in range(2 if blueprint.matrices else 0):
            if blueprint.matrices == "f16":
                # The sign of a zero sum is left open.
                self._add(" ".join(f"add.f32 %c{word}, %c{word}, 0.125;" for word in range(4 * index, 4 * index + 4)))
            offset = blueprint.results + (index + 1) * blueprint.slot_bytes
            self._add(f"st.global.v4.b32 [%own+{offset}], {listed('c', 4 * index, 4)};")
        self._add("ret;")

    def _part(self, depth):
        arms = {0: 5, 1: 1}.get(depth, 0)
        (part,) = self._rng.choices([self._loop, self._phases, self._arms], weights=[5, 1, arms])
        part(depth)

    def _phases(self, depth):
        is_quiet = self._rng.random() < self._quietness
        for _ in range(self._rng.choice([1, 2, 2, 2, 2, 4])):
            self._some_work(is_quiet)
            self._advance()
            if not self._has_copied and self._rng.random() < 0.7:
                self._lines.append(Line(self._work.news(is_quiet), is_optional=True))
        self._some_work(is_quiet)

    def _some_work(self, is_quiet):
        for _ in range(self._rng.choice([0, 1, 1, 2, 3])):
            self._lines.append(Line(self._work.any(is_quiet), is_optional=True))

    def _advance(self):
        rng, blueprint = self._rng, self._blueprint
        if self._has_copied:
            allowed = rng.choice([blueprint.latency - 1] * 3 + [0])
            self._add(f"cp.async.wait_group {allowed};", meeting(rng, blueprint))
            self._meetings += 1
        else:
            for ring in blueprint.copied:
                if rng.random() < 0.8:
                    self._lines.append(Line(self._work.copy(ring), is_optional=True))
            self._add("cp.async.commit_group;")
        self._has_copied = not self._has_copied

    def _advance_to(self, has_copied):
        if self._has_copied != has_copied:
            self._advance()

    def _loop(self, depth):
        rng = self._rng
        head, counter = self._blueprint.name("$loop"), self._blueprint.name("%left")
        starts_with_meeting = rng.random() < 0.7
        self._advance_to(starts_with_meeting)
        self._add(f".reg .b32 {counter}; mov.u32 {counter}, {rng.choice(['%iterations', '%iterations', 3])};")
        if rng.random() < 0.3:
            self._add(f"and.b32 %n, {self._chooser()}, 1; add.u32 {counter}, {counter}, %n;")
        before = self._meetings
        self._add(f"{head}:")
        if depth < 2 and rng.random() < 0.25:
            self._part(depth + 1)
        else:
            self._phases(depth)
        if rng.random() < 0.1:
            self._exit(f"setp.eq.u32 %go, {counter}, {self._chooser()};")
        self._advance_to(starts_with_meeting)
        self._add(f"sub.u32 {counter}, {counter}, 1; setp.ne.u32 %go, {counter}, 0; @%go bra {head};")
        self._meetings = before + _MOST_ITERATIONS * (self._meetings - before)

    def _arms(self, depth):
        rng = self._rng
        other, join = self._blueprint.name("$else"), self._blueprint.name("$join")
        self._add(f"and.b32 %n, {self._chooser()}, {rng.choice([1, 1, 3])}; setp.eq.u32 %go, %n, 0;")
        self._add(f"@{rng.choice(['', '!'])}%go bra{rng.choice(['', '.uni'])} {other};")
        at_branch, before = self._has_copied, self._meetings
        # Often one arm produces and the other consumes.
        outer = self._quietness
        self._quietness, other_quietness = rng.choice([(0, 1), (1, 0), (outer, outer)])
        self._part(depth + 1)
        if rng.random() < 0.2:
            self._exit("setp.eq.u32 %go, 0, 0;")
        at_join, after_first = self._has_copied, self._meetings
        self._add(f"bra {join};", f"{other}:")
        self._has_copied, self._meetings = at_branch, before
        self._quietness = other_quietness
        if rng.random() < 0.85:
            self._part(depth + 1)
        self._advance_to(at_join)
        self._add(f"{join}:")
        self._quietness = outer
        self._meetings = max(self._meetings, after_first)

    def _exit(self, test):
        if self._blueprint.meeting not in OF_THE_BLOCK or self._rng.random() < 0.5:
            self._add(f"{test} @%go bra $end;")
            return
        stay = self._blueprint.name("$stay")
        self._add(f"{test} @!%go bra {stay};", "cp.async.wait_all;")
        self._epilogue()
        self._add(f"{stay}:")

    def _chooser(self):
        """A value that is the same in all the lanes of a warp."""
        return self._rng.choice(["%block", "%iterations"] if self._blueprint.is_in_step else ["%warp"] * 4 + ["%block"])

"""What a thread does between meetings. Each function gives a piece of PTX that may also be left out."""

from tests.fuzz.cooperation.blueprint import CELL

_MMAS = {
    "s8": "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32",
    "f16": "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32",
}
#: With these bits cleared and set, a word is two f16 of ±0.5 or ±1, whose sums are exact in any order.
KEPT_BITS, SET_BITS = 0x84008400, 0x38003800
#: In place of another thread.
_OWN = None


def listed(stem, first, count):
    return "{" + ", ".join(f"%{stem}{first + index}" for index in range(count)) + "}"


class Work:
    """Each piece is a scope of its own, with the registers %t0-7, %p0-1 and %at."""

    def __init__(self, rng, blueprint):
        self._rng = rng
        self._blueprint = blueprint

    def any(self, is_quiet):
        """Quiet work neither reads nor writes global memory, so that the loop around it may overlap its copies."""
        blueprint = self._blueprint
        makers = [self._load_shared] * 3 + [self._store_shared, self._sum_shared, self._shuffle, self._in_some_lanes]
        if blueprint.matrices:
            makers += [self._load_fragment, self._multiply, self._load_and_multiply, self._load_and_multiply] * 2
            makers += [self._fragment_from_words, self._read_sums]
        if not is_quiet:
            makers += [self._store_global] * 8 + [self._load_global] * 3 + [self._sum_global, self._fence]
            makers += [self._store_in_bulk] * 6 if blueprint.has_bulk_stores else []
            makers += [self._store_in_call] * 6 if blueprint.has_calls else []
        return _scope(self._rng.choice(makers)())

    def news(self, is_quiet):
        """Reads the copies that have just arrived, and unless it is quiet gives the next ones something new."""
        blueprint = self._blueprint
        loads = [self._load("shared", [ring]) for ring in blueprint.copied]
        return _scope(" ".join(loads if is_quiet else [*loads, self._store(blueprint.workspace)]))

    def copy(self, ring):
        rng, blueprint = self._rng, self._blueprint
        sources = [blueprint.inputs, blueprint.workspace, blueprint.workspace]
        source = rng.choice([*sources, blueprint.bulk_stored] if blueprint.has_bulk_stores else sources)
        age = rng.randint(1, source.depth - blueprint.latency)
        size = rng.choice([4, 8, 16, 16])
        guard, extra = rng.choice([("", "")] * 9 + [("@%p0", ""), ("", ", %t6"), ("", ", %p0")] * 2 + [("", ", 3")])
        if extra == ", 3" and blueprint.matrices == "f16":
            extra = ""
        cache = "cg" if size == 16 and rng.random() < 0.5 else "ca"
        return _scope(
            f"{self._cell(source, age, self._other_thread())} {self._cell(ring, 0, _OWN)}"
            f" {self._some_lanes()} selp.u32 %t6, {size}, 0, %p0;"
            f" {guard} cp.async.{cache}.shared.global [%t0], [%at], {size}{extra};"
        )

    def _other_thread(self):
        """A stride and a shift, which map each thread to one of its team."""
        rng, threads = self._rng, self._blueprint.team_threads
        return rng.choice([1, 1, 5]), rng.choice([32, threads - 32, rng.randrange(threads)])

    def _cell(self, ring, age, thread):
        """Leaves the address of a thread's cell in %t0, or for global memory in %at."""
        blueprint = self._blueprint
        code = "mov.u32 %t1, %thread;"
        if thread is not _OWN:
            stride, shift = thread
            code = f"mad.lo.u32 %t1, %rank, {stride}, {shift}; {_wrapped('%t1', blueprint.team_threads)}"
            code += " add.u32 %t1, %t1, %leader;"
        code += f" sub.u32 %t0, %phase, {age}; {_wrapped('%t0', ring.depth)}"
        code += f" mad.lo.u32 %t0, %t0, {blueprint.slot_bytes}, {ring.offset}; mad.lo.u32 %t0, %t1, {CELL}, %t0;"
        if ring.space == "shared":
            return f"{code} add.s32 %t0, %t0, %shared;"
        return f"{code} mad.wide.u32 %at, %t0, 1, %global;"

    def _old_cell(self, rings):
        ring = self._rng.choice(rings)
        return self._cell(ring, self._rng.choice(ring.ages), self._other_thread())

    def _some_lanes(self):
        source = self._rng.choice(["%thread", "%phase", "%t1", "%warp"])
        return f"and.b32 %t7, {source}, {self._rng.choice([1, 3, 6])}; setp.ne.u32 %p0, %t7, 0;"

    def _words(self, count):
        """Leaves what a thread has to tell from %t2 on."""
        code = ""
        for index in range(2, 2 + count):
            code += f"mad.lo.u32 %t{index}, %hash, {self._rng.getrandbits(32) | 1}, %phase;"
            if self._blueprint.matrices == "f16":
                code += f" and.b32 %t{index}, %t{index}, {KEPT_BITS}; or.b32 %t{index}, %t{index}, {SET_BITS};"
        return code

    def _access(self, space, strengths):
        """An opcode's modifiers, code that prepares the address, the address, and the number of words."""
        rng = self._rng
        count = rng.choice([1, 2, 4])
        strength = rng.choice([""] * 8 + strengths)
        vector = f".v{count}" if count > 1 else ""
        offset = 4 * count * rng.randrange(4 // count)
        if rng.random() < 0.1:
            widen = "cvt.u64.u32 %at, %t0;" if space == "shared" else ""
            return f"{strength}{vector}.u32", f"{widen} cvta.{space}.u64 %at, %at;", f"[%at+{offset}]", count
        return f"{strength}.{space}{vector}.u32", "", f"[{'%t0' if space == 'shared' else '%at'}+{offset}]", count

    def _load(self, space, rings):
        modifiers, prepare, address, count = self._access(space, [".volatile", ".relaxed.cta"])
        taken = " ".join(_hashed(f"%t{2 + index}") for index in range(count))
        return f"{self._old_cell(rings)} {prepare} ld{modifiers} {listed('t', 2, count)}, {address}; {taken}"

    def _store(self, ring):
        modifiers, prepare, address, count = self._access(ring.space, [".volatile"])
        place = f"{self._cell(ring, 0, _OWN)} {prepare}"
        return f"{place} {self._words(count)} st{modifiers} {address}, {listed('t', 2, count)};"

    def _sum(self, ring):
        address = "[%t0]" if ring.space == "shared" else "[%at]"
        update = self._rng.choice([f"red.{ring.space}.add.u32", f"atom.{ring.space}.add.u32 %t2,"])
        return f"{self._cell(ring, 0, self._other_thread())} {update} {address}, %hash;"

    def _tiles(self):
        return [self._blueprint.stored["shared"], *self._blueprint.copied, *self._blueprint.copied]

    def _load_shared(self):
        return self._load("shared", [*self._tiles(), self._blueprint.summed["shared"]])

    def _load_global(self):
        blueprint = self._blueprint
        rings = [blueprint.stored["global"], blueprint.summed["global"], blueprint.workspace, blueprint.bulk_stored]
        return self._load("global", rings)

    def _store_shared(self):
        return self._store(self._blueprint.stored["shared"])

    def _store_global(self):
        blueprint = self._blueprint
        return self._store(self._rng.choice([blueprint.stored["global"], blueprint.workspace, blueprint.workspace]))

    def _sum_shared(self):
        return self._sum(self._blueprint.summed["shared"])

    def _sum_global(self):
        return self._sum(self._blueprint.summed["global"])

    def _store_in_bulk(self):
        blueprint = self._blueprint
        return (
            f"{self._cell(blueprint.bulk_stored, 0, _OWN)} {self._cell(blueprint.stored['shared'], 1, _OWN)}"
            f" @%is_first cp.async.bulk.global.shared::cta.bulk_group [%at], [%t0], {32 * CELL};"
            " cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
        )

    def _store_in_call(self):
        return f"{self._cell(self._blueprint.workspace, 0, _OWN)} {self._words(1)} call put, (%at, %t2);"

    def _fence(self):
        return self._rng.choice(["membar.cta;", "membar.gl;", "fence.acq_rel.gpu;", "fence.sc.cta;"])

    def _shuffle(self):
        return f"shfl.sync.bfly.b32 %t2, %hash, {self._rng.randrange(1, 32)}, 31, -1; {_hashed('%t2')}"

    def _in_some_lanes(self):
        label = self._blueprint.name("$past")
        work = self._rng.choice([self._load_shared, self._store_shared])()
        return f"mov.u32 %t1, %hash; {self._some_lanes()} @%p0 bra {label}; {work} {label}: bar.warp.sync -1;"

    def _load_fragment(self, fragment=None):
        stem, first, count = fragment or self._rng.choice([("a", 0, 4), ("b", 0, 4), ("b", 0, 2), ("b", 2, 2)])
        transposed = ".trans" if self._rng.random() < 0.25 else ""
        opcode = f"ldmatrix.sync.aligned.m8n8.x{count}{transposed}.shared.b16"
        return f"{self._old_cell(self._tiles())} {opcode} {listed(stem, first, count)}, [%t0];"

    def _fragment_from_words(self):
        loads = " ".join(f"ld.shared.b32 %b{index}, [%t0+{4 * index}];" for index in range(4))
        return f"{self._old_cell(self._tiles())} {loads}"

    def _multiply(self):
        def mma(index):
            sums = listed("c", 4 * index, 4)
            operands = f"{listed('a', 0, 4)}, {listed('b', 2 * index, 2)}"
            return f"{_MMAS[self._blueprint.matrices]} {sums}, {operands}, {sums};"

        return " ".join(map(mma, self._rng.choice([[0], [1], [0, 1], [0, 1], [0, 1]])))

    def _load_and_multiply(self):
        return f"{self._load_fragment(('a', 0, 4))} {self._load_fragment(('b', 0, 4))} {self._multiply()}"

    def _read_sums(self):
        index = self._rng.randrange(8)
        if self._blueprint.matrices == "s8":
            return _hashed(f"%c{index}")
        # The sign of a zero sum is left open.
        return f"mul.f32 %t2, %c{index}, 4.0; cvt.rzi.s32.f32 %t2, %t2; {_hashed('%t2')}"


def _scope(code):
    return f"{{ .reg .b32 %t<8>; .reg .pred %p<2>; .reg .b64 %at; {code} }}"


def _wrapped(register, limit):
    if limit & (limit - 1):
        return f"rem.u32 {register}, {register}, {limit};"
    return f"and.b32 {register}, {register}, {limit - 1};"


def _hashed(word):
    return f"shf.l.wrap.b32 %hash, %hash, %hash, 7; mad.lo.u32 %hash, %hash, 33, {word};"

"""220357: LLVM drops a fence's wait if nothing is in flight when it first comes by, before it has been round any loop.

It keeps a wait that the IR asks for by name. So each fence gets those that LLVM itself would give it, and no others.
A release also gets a mark, since the assembly would not show that it lacks a wait.
"""

import re

from translator.graphs import reachable
from translator.targets.amd.workarounds.functions import Block, Function, Statement

#: They come out as comments, for the checker of the assembly.
RELEASE_MARK, SHARED_RELEASE_MARK = "; release", "; release of LDS"

_SCOPE = r'( syncscope\("(?:workgroup|agent)"\)|(?<!"\)))'
_BOTH_WAYS = re.compile(rf"(?m)^  fence{_SCOPE} (?:acq_rel|seq_cst)(.*)$")
_RELEASING_ACCESS = re.compile(
    rf"(?m)^(  (?:store atomic|\S+ = (?:atomicrmw|cmpxchg)) .*?){_SCOPE} (release|acq_rel|seq_cst)\b(.*)$"
)
_STORES_TO_MEMORY = re.compile(r"ptr (?!addrspace\([35]\))")

#: By the GPU's version: what waits for LDS, and what waits for memory too. gfx11's cannot wait for stores.
_WAITS = {
    9: (["s.waitcnt(i32 49279)"], ["s.waitcnt(i32 112)"]),
    11: (["s.waitcnt(i32 64519)"], ["s.waitcnt(i32 7)"]),
    12: (["s.wait.dscnt(i16 0)"], ["s.wait.storecnt(i16 0)", "s.wait.loadcnt(i16 0)", "s.wait.dscnt(i16 0)"]),
}


def split_releases(module: str) -> str:
    """Makes each release a fence that does nothing else, so that a wait can follow it. The code is the same."""

    def fence_and_access(found: re.Match[str]) -> str:
        access, scope, order, rest = found.groups()
        location = "".join(re.findall(r", !dbg !\d+", rest))
        weaker = "monotonic" if order == "release" or access.startswith("  store") else "acquire"
        return f"  fence{scope} release{location}\n{access}{scope} {weaker}{rest}"

    module = _BOTH_WAYS.sub(r"  fence\1 release\2\n  fence\1 acquire\2", module)
    return _RELEASING_ACCESS.sub(fence_and_access, module) if "atomic" in module or "cmpxchg" in module else module


def keep_waits_of_fences(function: Function, gpu: str, spans_two_caches: bool) -> None:
    """`spans_two_caches` says that a block is placed on a WGP."""
    version = 9 if gpu.startswith("gfx9") else 11 if gpu.startswith("gfx11") else 12
    waiting_for_stores = set[Block]()
    for fence in function.all("fence"):
        releases = " release" in fence.rest
        previous, following = function.lines[fence.row - 1], function.lines[fence.row + 1]
        if "wavefront" in fence.rest or (not releases and _has_just_waited(previous, fence)):
            continue
        if "workgroup" not in fence.rest:
            waits_for_memory = True
        else:
            waits_for_memory = version > 9 and "!mmra" not in fence.rest and (releases or spans_two_caches)
        if waits_for_memory:
            waiting_for_stores.add(fence.block)
        # The checker knows by itself that a barrier releases LDS.
        if releases and (waits_for_memory or "@llvm.amdgcn.s.barrier" not in following):
            mark = RELEASE_MARK if waits_for_memory else SHARED_RELEASE_MARK
            function.before[fence.row].append(f'  call void asm sideeffect "{mark}", ""(){fence.location}')
        # On CDNA a release may write a cache back, which LLVM does not count among what is in flight (178316).
        beside = function.after if version == 9 and releases and waits_for_memory else function.before
        waits = _WAITS[version][waits_for_memory]
        beside[fence.row] += [f"  call void @llvm.amdgcn.{wait}{fence.location}" for wait in waits]
    # The optimiser hoists a release that two arms start with. A wave may run the arms one after the other.
    for barrier in function.all("amdgcn.s"):
        is_barrier = barrier.rest.partition("(")[0].endswith("@llvm.amdgcn.s.barrier")
        if is_barrier and not function.lines[barrier.row - 1].startswith("  fence"):
            waits = _WAITS[version][False]
            function.before[barrier.row] += [f"  call void @llvm.amdgcn.{wait}{barrier.location}" for wait in waits]
    if version == 11 and waiting_for_stores:
        _feign_stores_before_loops(function, waiting_for_stores)


def _has_just_waited(previous: str, acquire: Statement) -> bool:
    """At a barrier, or at a release that is no narrower."""
    if "@llvm.amdgcn.s.barrier" in previous:
        return "workgroup" in acquire.rest
    return previous == f"  fence{acquire.rest.replace(' acquire', ' release')}"


def _feign_stores_before_loops(function: Function, waiting: set[Block]) -> None:
    """No intrinsic makes gfx11's wait for stores. So LLVM is shown one on the way into each loop that has any."""
    loops = function.loops
    before_a_fence = reachable(waiting, lambda block: block.predecessors)
    entrances = dict[Block, None]()
    for header, loop in loops.items():
        if header in before_a_fence and any(_may_store(each) for block in loop for each in block.statements):
            entrances |= dict.fromkeys(block for block in header.predecessors if block not in loop)
    for block in entrances:
        _feign_store(function, block)


def _may_store(statement: Statement) -> bool:
    if statement.opcode in ("store", "atomicrmw", "cmpxchg", "memcpy", "memmove", "memset"):
        return bool(_STORES_TO_MEMORY.search(statement.rest))
    is_call = statement.opcode == "call" and " asm " not in statement.rest
    return is_call or statement.opcode == "amdgcn.image"


def _feign_store(function: Function, block: Block) -> None:
    """The end of the block gets a branch to a store, which is never taken."""
    zero, never, store, onward = map(function.new_name, ("zero", "never", "feigned.store", "onward"))
    end = block.statements[-1]
    function.before[end.row] += [
        f'  {zero} = call i32 asm sideeffect "", "=s,0"(i32 0){end.location}',
        f"  {never} = icmp ne i32 {zero}, 0{end.location}",
        f"  br i1 {never}, label {store}, label {onward}{end.location}",
        f"{store[1:]}:",
        f"  store i32 {zero}, ptr addrspace(1) null{end.location}",
        f"  br label {onward}{end.location}",
        f"{onward[1:]}:",
    ]
    for successor in block.successors:
        for phi in (statement for statement in successor.statements if statement.opcode == "phi"):
            function.replace_operand(phi, block.name, onward)

"""Finds out whether a kernel's shared memory fits, beside what its barriers take of LDS."""

from collections.abc import Sequence

from translator.analysis.shared_layout import GRANULE, SplitShared, lay_out, shared_variables
from translator.lower.sync.barrier_choice import BarrierChoice
from translator.mma.planner import Planning
from translator.options import MOST_SHARED_BYTES, Options
from translator.ptx.blocks import largest_block
from translator.ptx.program import Function
from translator.targets.registry import target_for

#: CUDA's own part of a block's shared memory comes on top of the most that a kernel may ask for.
_RESERVED_BYTES = 1024


def may_be_split(functions: Sequence[Function], dynamic_bytes: int | None, options: Options) -> bool:
    """It needs no pass to have run, and so errs towards yes."""
    target = target_for(options)
    _, static = lay_out(functions, shared_variables(functions), start=GRANULE)
    return bool(target.slices) and static + (dynamic_bytes or 0) > target.shared_bytes


def split_shared_memory(planning: Planning) -> None:
    """Lays out a shared memory that does not fit, with its first bytes in LDS and the rest in global memory."""
    plan, target = planning.plan, target_for(planning.options)
    functions = [unit.function for unit in planning.units]
    variables = shared_variables(functions)
    dynamic_bytes = planning.known.dynamic_shared if any(variable.is_extern for variable in variables) else 0
    if dynamic_bytes is None:
        return
    addresses, static = lay_out(functions, variables)
    size = static + dynamic_bytes
    if not target.shared_bytes // 2 < size <= MOST_SHARED_BYTES + _RESERVED_BYTES:
        return
    barriers = BarrierChoice(
        [[unit.graph for unit in planning.units]], lambda kernel: largest_block(kernel, planning.options)
    )
    own_bytes = barriers.lds_bytes(functions)
    if lay_out(functions, variables, start=own_bytes)[1] + dynamic_bytes <= target.shared_bytes:
        return
    # A later pass may move a store to where it makes a warpgroup meet.
    has_wgmmas = any(site.is_wgmma for site in plan.sites)
    window = range(target.shared_bytes - (GRANULE if own_bytes or has_wgmmas else 0))
    plan.split_shared = SplitShared(addresses, size, dynamic_bytes, window)

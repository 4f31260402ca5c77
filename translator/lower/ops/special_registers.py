"""Special registers: the manual's chapter 10."""

from translator.errors import UntranslatableError
from translator.llvm.values import Value, i32
from translator.lower.emitter import Emitter


def read_special(ir: Emitter, name: str) -> Value:
    match name.replace("lanemask_", "lanemask.").split("."):
        case ["tid", axis]:
            return ir.runtime.thread_index(axis)
        case ["ctaid" | "clusterid", axis]:
            return ir.runtime.block_index(axis)
        case ["ntid", axis]:
            return ir.runtime.block_size(axis)
        case ["nctaid" | "nclusterid", axis]:
            return ir.runtime.grid_size(axis)
        case ["cluster_ctaid", _] | ["cluster_ctarank"]:
            return i32(0)
        case ["cluster_nctaid", _] | ["cluster_nctarank"]:
            return i32(1)
        case ["laneid"]:
            return ir.lanes.number()
        case ["warpid"]:
            thread = read_special(ir, "tid.z")
            for axis in "yx":
                thread = ir.add(ir.mul(thread, read_special(ir, f"ntid.{axis}")), read_special(ir, f"tid.{axis}"))
            return ir.lshr(thread, 5)
        case ["nwarpid"]:
            return i32(32)
        case ["lanemask", test]:
            mask = ir.shl({"eq": 1, "ge": -1, "lt": -1, "gt": -2, "le": -2}[test], ir.lanes.number())
            return ir.not_(mask) if test in ("lt", "le") else mask
        case ["dynamic_smem_size"]:
            return ir.dynamic_shared_size()
        case ["clock" | "clock64" | "clock_hi" | "globaltimer" | "globaltimer_lo" | "globaltimer_hi"]:
            # Not every GPU has a cycle counter that is wide enough, so the clocks count nanoseconds too.
            time = ir.runtime.nanoseconds()
            return ir.lshr(time, 32) if name.endswith("_hi") else time
    raise UntranslatableError(f"%{name} has no counterpart on {ir.target.noun}")

"""Decides whether `.ftz` is left to the wave's mode, where it is free, or done around each instruction."""

from functools import partial

from translator.mma.plan import Decision
from translator.mma.planner import Planning
from translator.ptx.facts import ControlFlow, Trait
from translator.ptx.matrices import is_site
from translator.ptx.opcodes import Opcode
from translator.ptx.types import BF16, F32, F64, TYPES

#: These are computed in f32, and have its subnormals.
_THROUGH_F32 = frozenset((BF16, TYPES["tf32"], TYPES["ue8m0"]))
#: The smallest numbers of these are far above the subnormals of f32.
_OF_SMALL_RANGE = tuple(TYPES[name] for name in ("f16", "e4m3", "e5m2", "e3m2", "e2m3", "e2m1"))


def decide_flushing(planning: Planning) -> None:
    """Decides whether the wave's mode flushes the subnormals of f32, which it does for all instructions or for none."""
    code = [each for unit in planning.units for each in unit.function.instructions if not each.gap]
    flushing = [instruction for instruction in code if _gains_by_the_mode(instruction.opcode)]
    if not flushing or planning.options.ignore_ftz:
        return
    sites = tuple(site.index for site in planning.plan.sites)
    if keeping := next((instruction for instruction in code if _minds_the_mode(instruction.opcode)), None):
        why = f"{keeping.opcode.text} at line {keeping.line} must keep them"
        message = f"Subnormals are flushed around each .ftz instruction, and not by the wave's mode: {why}."
        decision = Decision("flush", False, "others-keep", sites, (keeping.line,), message)
    elif len(planning.units) > 1:
        call = next(instruction for instruction in code if instruction.facts.flow is ControlFlow.CALL)
        message = (
            "Subnormals are flushed around each .ftz instruction: the kernel calls functions, which others may too."
        )
        decision = Decision("flush", False, "has-calls", sites, (call.line,), message)
    else:
        message = "The wave's mode flushes the subnormals of f32, since nothing in the kernel must keep them."
        decision = Decision("flush", True, "all-flush", sites, (flushing[0].line,), message)
    planning.propose(decision, partial(_set_mode, planning))


def _gains_by_the_mode(op: Opcode) -> bool:
    return "ftz" in op and op.types[-1] is F32 and Trait.HARDWARE_FLUSHES not in op.facts.traits


def _minds_the_mode(op: Opcode) -> bool:
    """Whatever has a type with the subnormals of f32 does, unless it is known not to."""
    if Trait.IGNORES_MODE in op.facts.traits:
        return False
    types = {type.element for type in op.types}
    if is_site(op):
        # No product of other inputs is subnormal, and PTX leaves open what becomes of a subnormal C.
        return not types.isdisjoint(_THROUGH_F32)
    if Trait.CONVERTS in op.facts.traits:
        return _conversion_minds(op)
    if op.facts.writes:
        return not all(type.is_integer for type in types)
    return not types.isdisjoint(_THROUGH_F32) or (F32 in types and "ftz" not in op)


def _conversion_minds(op: Opcode) -> bool:
    target, source = (type.element for type in op.types[:2])
    if source.is_integer or source in _OF_SMALL_RANGE:
        return False
    if source is F64:
        return not (target.is_integer or target is F64)
    if source is F32 and "ftz" in op:
        return False
    if (target.is_integer or target in _OF_SMALL_RANGE) and op.one_of(("rn", "rz", "rni", "rzi")):
        # These take a subnormal for a zero anyway.
        return False
    is_rounded_as_integer = source is F32 and target in _THROUGH_F32 and not op.one_of(("relu", "satfinite"))
    return not is_rounded_as_integer


def _set_mode(planning: Planning) -> None:
    planning.units[0].graph.flushes = True


def flush_by_mode(planning: Planning) -> None:
    """Marks the kernel as one whose wave flushes."""
    planning.carry_out("flush")

"""The registers in which the two executors may differ with neither at fault."""

from collections.abc import Iterable

from translator.analysis.taint import Holder, Taint, through_computation
from translator.ptx.facts import Trait
from translator.ptx.program import Callee, Function, Instruction, Special, variables_in


def unsettled_registers(functions: Iterable[Function], is_on_a_device: bool) -> set[Holder]:
    """Those that hold what PTX leaves to the GPU, or something computed from that. A device places buffers too."""
    taint = Taint(functions)
    left_open = (instruction for instruction in taint.code if _is_open(instruction, is_on_a_device))
    starts = [register for instruction in left_open for register in instruction.writes()]
    return taint.reached_from(starts, through_computation)


def _is_open(instruction: Instruction, is_on_a_device: bool) -> bool:
    op, facts = instruction.opcode, instruction.facts
    variables = list(variables_in(instruction.sources))
    if Trait.OPAQUE in facts.traits or (Trait.CONVERTS_ADDRESS in facts.traits and op.space != "global"):
        return True
    if facts.kind == "atomic" and op.type.is_integer:
        return True
    if facts.reads:
        has_addresses = is_on_a_device or any(variable.initial.pointers for variable in variables)
        return has_addresses and any(register.type.bits == 64 for register in instruction.writes())
    if any(is_on_a_device or variable.space != "global" for variable in variables):
        return True
    return any(
        isinstance(source, Callee) or (isinstance(source, Special) and source.facts.is_opaque)
        for source in instruction.sources
    )

"""A GPU of ours can end a wave, and not a lane. So only a kernel may `exit`, since for it that is a return."""

from collections.abc import Iterator
from dataclasses import replace

from translator.graphs import reachable
from translator.passes.unit import Unit
from translator.ptx.facts import Trait
from translator.ptx.opcodes import decode_opcode
from translator.ptx.program import Function, Immediate, Instruction, Label, Register, Signature, Slot
from translator.ptx.types import PRED

_MOVE = Signature((Slot(PRED),), (Slot(PRED),))


def return_exits(units: list[Unit]) -> list[Unit]:
    """Turns each `exit` in a function into a return with a flag, which its callers pass on."""
    called = [unit.function for unit in units if not unit.function.is_kernel]
    exiting = reachable(
        (function.name for function in called if any(each.opcode.has(Trait.EXITS) for each in function.instructions)),
        lambda name: (function.name for function in called if name in function.callees),
    )
    return [Unit(_rewritten(unit.function, exiting)) for unit in units] if exiting else units


def _rewritten(function: Function, exiting: set[str]) -> Function:
    has_exited = Register("%exited", PRED)

    def set_flag(model: Instruction, truth: bool) -> Instruction:
        return Instruction(
            model.position, decode_opcode("mov.pred"), (has_exited,), (Immediate(int(truth)),), _MOVE, model.guard
        )

    def replaced(item: Instruction | Label) -> Iterator[Instruction | Label]:
        if isinstance(item, Instruction) and item.opcode.has(Trait.EXITS) and not function.is_kernel:
            yield from (set_flag(item, True), replace(item, opcode=decode_opcode("ret")))
        elif isinstance(item, Instruction) and item.callee in exiting:
            yield replace(item, results=(*item.results, has_exited))
            yield Instruction(item.position, decode_opcode("ret"), guard=has_exited)
        else:
            yield item

    start = set_flag(Instruction(function.position, decode_opcode("ret")), False)
    returns = (*function.returns, has_exited) if function.name in exiting else function.returns
    return replace(function, returns=returns, body=[start, *(new for old in function.body for new in replaced(old))])

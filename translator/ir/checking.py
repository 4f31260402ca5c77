"""Checks what every pass may assume of a graph, and must leave true. The tests run it between all passes."""

from collections import Counter
from collections.abc import Iterator

from translator.graphs import immediate_dominators, reachable
from translator.ir.def_use import DefUse, Place
from translator.ir.graph import Graph, Phi
from translator.ir.tiles import TileType
from translator.ptx.facts import ControlFlow, Trait
from translator.ptx.program import Half, Instruction, Not, Operand, Register, Slot, items_of
from translator.ptx.types import B16, B32, PRED, Type


def faults_in(graph: Graph, def_use: DefUse | None = None) -> Iterator[str]:
    """`def_use` is the one that the passes have kept up to date, if there is one."""
    if faults := list(_in_shape(graph)):
        yield from faults  # the other checks walk the graph, and would be misled
        return
    yield from _in_types(graph)
    if graph.is_ssa:
        actual = DefUse(graph)
        yield from _in_definitions(graph, actual)
        if def_use:
            yield from _in_lists(def_use, actual)


def _in_shape(graph: Graph) -> Iterator[str]:
    blocks = graph.blocks
    if set(blocks) != reachable(blocks[:1], lambda block: block.successors):
        yield "its blocks are not just those that can be reached"
        return
    edges = Counter((block, successor) for block in blocks for successor in block.successors)
    if edges != Counter((source, block) for block in blocks for source in block.predecessors):
        yield "its predecessors do not mirror its successors"
        return
    dominators = immediate_dominators(blocks, lambda block: block.predecessors)
    for index, block in enumerate(blocks):
        if block.index != index or block.dominator is not dominators.get(block):
            yield f"the index or the dominator of {block.name} is out of date"
        if len(block.successors) > 1 and any(len(successor.predecessors) > 1 for successor in block.successors):
            yield f"a critical edge leaves {block.name}"
        if any(instruction.facts.flow in (ControlFlow.BRANCH, ControlFlow.LEAVE) for instruction in block.code):
            yield f"{block.name} may be left before its end"
        if block.terminator.facts.flow is not (ControlFlow.BRANCH if block.successors else ControlFlow.LEAVE):
            yield f"the terminator of {block.name} does not fit its successors"
        if any(phi.incoming.keys() != set(block.predecessors) for phi in block.phis):
            yield f"a phi of {block.name} does not have one value for each predecessor"
    by_id: dict[int, Instruction] = {}
    for instruction in (each for block in blocks for each in block.instructions):
        if instruction.id in by_id:
            yield f"{_describe(instruction)} has the id of {_describe(by_id[instruction.id])}"
        by_id[instruction.id] = instruction


def _in_types(graph: Graph) -> Iterator[str]:
    for block in graph.blocks:
        for phi in block.phis:
            if not all(_fits(value, phi.result.type, may_be_wider=False) for value in phi.incoming.values()):
                yield f"{_describe(phi)} merges values of different types"
        if block.terminator.opcode.has(Trait.JUMPS) and not _fits(block.terminator.sources, PRED):
            yield f"the condition of {_describe(block.terminator)} is no predicate"
        for instruction in (each for each in block.instructions if not each.gap):
            signature = instruction.signature
            typed = [
                (instruction.guard, Slot(PRED)),
                *zip(instruction.results, signature.results, strict=False),
                *zip(instruction.sources, signature.sources, strict=False),
            ]
            if not all(_fits(operand, slot.type) for operand, slot in typed):
                yield f"an operand of {_describe(instruction)} has the wrong type"
            if not signature.results and len(_layouts_in(instruction)) > 1:
                yield f"{_describe(instruction)} mixes tiles of different layouts"
            if graph.is_ssa and instruction.guard and len(instruction.otherwise) != len(instruction.writes()):
                yield f"{_describe(instruction)} does not say what it leaves where its guard is false"


def _fits(operand: Operand, type: Type, may_be_wider: bool = True) -> bool:
    """Like PTX, this minds sizes and not kinds, and lets an instruction use the low bits of a wider register."""
    for item in items_of(operand):
        if isinstance(item, Not) and not (type is PRED and _fits(item.predicate, PRED)):
            return False
        if isinstance(item, Half) and item.word.type.bits != B32.bits:
            return False
        own = item.type if isinstance(item, Register) else B16 if isinstance(item, Half) else type
        if isinstance(item, Register) and _layout_of(own) != _layout_of(type):
            return False
        is_exact = not may_be_wider or PRED in (own, type) or own.count > 2
        if own.bits != type.bits if is_exact else own.bits < type.bits:
            return False
    return True


def _layouts_in(instruction: Instruction) -> set[object]:
    values = (*instruction.writes(), *instruction.reads())
    return {_layout_of(value.type) for value in values} - {None}


def _layout_of(type: Type) -> object:
    """None is that of PTX's own words."""
    return type.layout if isinstance(type, TileType) else None


def _in_definitions(graph: Graph, actual: DefUse) -> Iterator[str]:
    written = Counter(phi.result for block in graph.blocks for phi in block.phis)
    written.update(value for block in graph.blocks for instruction in block.code for value in instruction.writes())
    yield from (f"{value.name} is written {count} times" for value, count in written.items() if count > 1)
    order = {instruction: index for block in graph.blocks for index, instruction in enumerate(block.instructions)}

    def comes_before(definition: Place, use: Place) -> bool:
        if definition.block is not use.block:
            return definition.block.dominates(use.block)
        # A phi writes at the start of its block, and reads at the end of a predecessor.
        if isinstance(definition.owner, Phi) or isinstance(use.owner, Phi):
            return True
        return order[definition.owner] < order[use.owner]

    for value, uses in actual.uses.items():
        if value in actual.definitions:
            late = (use for use in uses if not comes_before(actual.definitions[value], use))
            yield from (f"the definition of {value.name} does not dominate {_describe(use.owner)}" for use in late)
        else:
            yield f"nothing writes {value.name}, which {_describe(uses[0].owner)} reads"


def _in_lists(kept: DefUse, actual: DefUse) -> Iterator[str]:
    for value, place in actual.definitions.items():
        if kept.definitions.get(value) != place:
            yield f"the definition that is listed for {value.name} is not the real one"
    for value in {*kept.uses, *actual.uses}:
        if Counter(kept.uses[value]) != Counter(actual.uses[value]):
            yield f"the uses that are listed for {value.name} are not the real ones"


def _describe(owner: Instruction | Phi) -> str:
    return f"the phi of {owner.result.name}" if isinstance(owner, Phi) else f"{owner.opcode.text} at line {owner.line}"

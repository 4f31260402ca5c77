"""Renames registers to values that are written once. Copies and constants are read through, and leave no trace."""

from collections import defaultdict
from collections.abc import Callable

from translator.flow.graph import Block, Graph, Phi
from translator.ptx.program import Immediate, Instruction, Operand, Register, renamed, renamed_all

# PTX leaves an unwritten register undefined. LLVM's poison would spread to what is packed beside it.
_UNWRITTEN = Immediate(0)


def convert_to_ssa(graph: Graph) -> Graph:
    live = _live_on_entry(graph)
    writers = defaultdict(list)
    for block in graph.blocks:
        for instruction in block.code:
            for register in instruction.writes():
                writers[register].append(block)

    on_exit: dict[Block, dict[Register, Operand]] = {}
    merged: list[tuple[Block, Phi, Register]] = []
    for block in graph.blocks:
        arriving = [on_exit[source] for source in block.predecessors if source in on_exit]
        is_header = len(arriving) < len(block.predecessors)
        current = on_exit[block] = {}
        for register in live[block] if arriving else ():
            values = {values.get(register, _UNWRITTEN) for values in arriving}
            may_change = is_header and not _is_written_once_above(writers[register], block)
            if len(values) == 1 and not may_change:
                current[register] = values.pop()
            else:
                phi = Phi(Register(register.name, register.type), {})
                block.phis.append(phi)
                merged.append((block, phi, register))
                current[register] = phi.result
        block.code = [x for instruction in block.code if (x := _rename(instruction, current))]
        block.terminator = block.terminator.reading(_reader(current))

    for block, phi, register in merged:
        phi.incoming = {source: on_exit[source].get(register, _UNWRITTEN) for source in block.predecessors}
    _remove_trivial_phis(graph)
    return graph


def _is_written_once_above(writers: list[Block], block: Block) -> bool:
    return len(writers) == 1 and writers[0] is not block and writers[0].dominates(block)


def _reader(current: dict[Register, Operand]) -> Callable[[Register], Operand]:
    return lambda register: current.get(register, _UNWRITTEN)


def _rename(instruction: Instruction, current: dict[Register, Operand]) -> Instruction | None:
    read = _reader(current)
    match instruction:
        case Instruction(results=[Register() as target], sources=[Register() | Immediate() as source], guard=None):
            if instruction.opcode.name == "mov" and not instruction.gap:
                current[target] = renamed(source, read)
                return None

    def write(register: Register) -> Register:
        value = current[register] = Register(register.name, register.type)
        return value

    new = instruction.reading(read)
    if instruction.guard:
        new.otherwise = tuple(map(read, instruction.writes()))
    new.results = renamed_all(instruction.results, write)
    return new


def _live_on_entry(graph: Graph) -> dict[Block, list[Register]]:
    """In order of first mention, so that the output does not depend on addresses."""
    numbers: dict[Register, int] = {}
    live: dict[Block, set[Register]] = {}
    killed: dict[Block, set[Register]] = {}
    for block in graph.blocks:
        exposed, written = live[block], killed[block] = set[Register](), set[Register]()
        for instruction in block.instructions:
            for register in (*instruction.reads(), *(instruction.writes() if instruction.guard else ())):
                if register not in written:
                    exposed.add(register)
                    numbers.setdefault(register, len(numbers))
            written.update(instruction.writes())
    changed = True
    while changed:
        changed = False
        for block in reversed(graph.blocks):
            size = len(live[block])
            for successor in block.successors:
                live[block] |= live[successor] - killed[block]
            changed |= len(live[block]) != size
    return {block: sorted(registers, key=numbers.__getitem__) for block, registers in live.items()}


def _remove_trivial_phis(graph: Graph) -> None:
    replacements: dict[Register, Operand] = {}

    def final(value: Operand) -> Operand:
        while isinstance(value, Register) and value in replacements:
            value = replacements[value]
        return value

    def is_needed(phi: Phi) -> bool:
        values = set(map(final, phi.incoming.values())) - {phi.result}
        if len(values) > 1:
            return True
        replacements[phi.result] = values.pop() if values else _UNWRITTEN
        return False

    removed = -1
    while removed != len(replacements):
        removed = len(replacements)
        for block in graph.blocks:
            block.phis = list(filter(is_needed, block.phis))
    graph.substitute(replacements)

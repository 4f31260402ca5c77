"""Renames registers to values that are written once. Copies and constants are read through, and leave no trace."""

from collections import defaultdict
from itertools import repeat

from translator.ir.graph import Block, Graph, Phi
from translator.ptx.facts import Trait
from translator.ptx.program import Immediate, Operand, Register, renamed, renamed_all

# PTX leaves an unwritten register undefined. LLVM's poison would spread to what is packed beside it.
_UNWRITTEN = Immediate(0)


def in_ssa_form(graph: Graph) -> Graph:
    """Changes `graph` itself. Only registers that are live into a block get a phi there."""
    live, written = live_on_entry(graph)
    written_in_loop = defaultdict[Block, set[Register]](set)
    for block, registers in written.items():
        for header in block.loops:
            written_in_loop[header] |= registers

    on_exit: dict[Block, dict[Register, Operand]] = {}
    merged: list[tuple[Block, Phi, Register]] = []
    for block in graph.blocks:
        arriving = [on_exit[source] for source in block.predecessors if source in on_exit]
        is_header = len(arriving) < len(block.predecessors)
        # In a loop with one way in, only what it writes can change.
        is_natural = is_header and all(
            block.dominates(source) for source in block.predecessors if source not in on_exit
        )
        changing = written_in_loop[block] if is_natural else None
        current = on_exit[block] = {}
        if len(block.predecessors) == 1:
            current.update(zip(live[block], map(arriving[0].get, live[block], repeat(_UNWRITTEN)), strict=True))
        for register in live[block] if arriving and not current else ():
            value = arriving[0].get(register, _UNWRITTEN)
            differs = is_header and (changing is None or register in changing)
            for other in arriving[1:]:
                differs = differs or other.get(register, _UNWRITTEN) != value
            if not differs:
                current[register] = value
            else:
                phi = Phi(Register(register.name, register.type), {})
                block.phis.append(phi)
                merged.append((block, phi, register))
                current[register] = phi.result
        _rename(block, current)

    for block, phi, register in merged:
        phi.incoming = {source: on_exit[source].get(register, _UNWRITTEN) for source in block.predecessors}
    _remove_trivial_phis(graph)
    graph.is_ssa = True
    return graph


def _rename(block: Block, current: dict[Register, Operand]) -> None:
    def read(register: Register) -> Operand:
        return current.get(register, _UNWRITTEN)

    def write(register: Register) -> Register:
        value = current[register] = Register(register.name, register.type)
        return value

    code, block.code = block.code, []
    for instruction in code:
        if instruction.opcode.has(Trait.COPIES) and not instruction.guard and not instruction.gap:
            (target,), (source,) = instruction.results, instruction.sources
            if type(target) is Register and type(source) in (Register, Immediate):
                current[target] = renamed(source, read)
                continue
        new = instruction.reading(read)
        if instruction.guard:
            new.otherwise = tuple(map(read, instruction.writes()))
        new.results = renamed_all(instruction.results, write)
        block.code.append(new)
    block.terminator = block.terminator.reading(read)


def live_on_entry(graph: Graph) -> tuple[dict[Block, list[Register]], dict[Block, set[Register]]]:
    """In order of first mention, so that the output does not depend on addresses. Also what each block writes."""
    numbers: dict[Register, int] = {}
    live: dict[Block, set[Register]] = {}
    killed: dict[Block, set[Register]] = {}
    for block in graph.blocks:
        exposed, written = live[block], killed[block] = set[Register](), set[Register]()
        for instruction in block.instructions:
            for register in instruction.reads() + instruction.writes() if instruction.guard else instruction.reads():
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
    return {block: sorted(registers, key=numbers.__getitem__) for block, registers in live.items()}, killed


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

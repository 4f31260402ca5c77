"""Which instructions of a block must stay after which."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import accumulate

from translator.graphs import reachable
from translator.ptx.facts import WRITABLE
from translator.ptx.program import Instruction, Register

_LOOK_AHEAD = 128


def find_dependences(code: Sequence[Instruction]) -> list[set[int]]:
    """For each instruction, the earlier ones that it waits for directly: for a value, or for their use of memory."""
    writer: dict[Register, int] = {}
    last_store: dict[str, int] = {}
    loads_since: dict[str, list[int]] = defaultdict(list)
    found = []
    for index, instruction in enumerate(code):
        earlier = {writer[value] for value in instruction.reads() if value in writer}
        facts = instruction.facts
        loaded, stored = (frozenset(), WRITABLE) if facts.orders else (facts.reads, facts.writes)
        earlier.update(last_store[space] for space in loaded | stored if space in last_store)
        for space in loaded:
            loads_since[space].append(index)
        for space in stored:
            earlier.update(loads_since.pop(space, ()))
            last_store[space] = index
        writer.update(dict.fromkeys(instruction.writes(), index))
        found.append(earlier)
    return found


def count_stores_before(code: Sequence[Instruction]) -> dict[Instruction, int]:
    """Two loads with the same count see the same memory."""
    return dict(zip(code, accumulate(map(may_store, code), initial=0), strict=False))


def may_store(instruction: Instruction) -> bool:
    """Whether memory may look different after it, by its own stores or by those of other warps."""
    facts = instruction.facts
    return facts.orders or bool(facts.writes)


def on_demand(code: Sequence[Instruction], lazy: Collection[int], eager: Sequence[int]) -> list[int]:
    """An order in which the `lazy` come just before what needs them.

    Where a store or a barrier needs them, the `eager` that then lack nothing else go ahead of it, so that their
    inputs need not all be held at once.
    """
    dependences, order = find_dependences(code), dict[int, None]()

    def missing(index: int) -> set[int]:
        def awaited_by(reader: int) -> list[int]:
            is_followed = reader == index or reader in lazy
            return [earlier for earlier in dependences[reader] if earlier not in order] if is_followed else []

        return reachable([index], awaited_by) - {index}

    def emit(index: int) -> None:
        order.update(dict.fromkeys([*sorted(missing(index)), index]))

    waiting = list(eager)
    for index in range(len(code)):
        if index in lazy or index in order:
            continue
        if may_store(code[index]) and missing(index):
            waiting = [other for other in waiting if other not in order]
            for other in waiting[:_LOOK_AHEAD]:
                if all(needed in lazy for needed in missing(other)):
                    emit(other)
        emit(index)
    return [*order, *(index for index in range(len(code)) if index not in order)]


def schedule(dependences: Sequence[set[int]], groups: Iterable[Sequence[int]]) -> list[int]:
    """An order in which each group stands together, and all else as early as it stood or as it now can."""
    members = {min(group): sorted(group) for group in groups}
    leader = {other: first for first, group in members.items() for other in group[1:]}
    waiting = {index: 0 for index in range(len(dependences)) if index not in leader}
    followers = defaultdict(list)
    for index, earlier in enumerate(dependences):
        for other in earlier:
            followers[leader.get(other, other)].append(leader.get(index, index))
            waiting[leader.get(index, index)] += 1
    ready, order = [index for index, count in waiting.items() if not count], []
    while ready:
        index = heapq.heappop(ready)
        order += members.get(index, [index])
        for follower in followers[index]:
            waiting[follower] -= 1
            if not waiting[follower]:
                heapq.heappush(ready, follower)
    assert len(order) == len(dependences), "the groups wait for each other"
    return order

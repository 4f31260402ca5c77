"""The loops of PTX or assembly, by the rows of its listing. It is not promised."""

from typing import NamedTuple

from translator.analysis.reaching_definitions import Flow
from translator.graphs import reachable, reverse_postorder


class Nest(NamedTuple):
    """A natural loop. A compiler may place some of its blocks far from the others, so its rows may have holes."""

    header: int
    rows: frozenset[int]
    #: 1 for a loop that is in no other.
    depth: int

    @property
    def span(self) -> range:
        return range(min(self.rows), max(self.rows) + 1)


def loops_in(flow: Flow) -> list[Nest]:
    """In the order of their first rows, so that each comes after those that it is in."""
    number: dict[int, int] = {}
    for entry in range(len(flow.rows)):
        # Each function is a graph of its own, which starts at the first instruction that nothing has led to yet.
        if entry not in number:
            order = reverse_postorder(entry, lambda index: _unnumbered(flow.successors[index], number))
            number.update({index: len(number) + place for place, index in enumerate(order)})
    bodies = {header: body for header in number if (body := _body_of(header, flow, number))}
    nests = [
        Nest(
            flow.rows[header],
            frozenset(flow.rows[index] for index in body),
            depth=sum(header in other for other in bodies.values()),
        )
        for header, body in bodies.items()
    ]
    return sorted(nests, key=lambda nest: (nest.span.start, nest.depth))


def _unnumbered(successors: list[int], number: dict[int, int]) -> list[int]:
    return [index for index in successors if index not in number]


def _body_of(header: int, flow: Flow, number: dict[int, int]) -> set[int]:
    """It is empty unless an edge leads back to the header."""

    def below_header(index: int) -> list[int]:
        return [before for before in flow.predecessors[index] if number[before] >= number[header]]

    latches = below_header(header)
    if not latches:
        return set()
    return {header, *reachable(latches, lambda index: [] if index == header else below_header(index))}

"""Searches, dominators and cuts, for a graph in either direction."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import TypeVar

Node = TypeVar("Node")


def reachable(starts: Iterable[Node], neighbours: Callable[[Node], Iterable[Node]]) -> set[Node]:
    """`starts`, and all that they lead to."""
    found = set(starts)
    pending = list(found)
    while pending:
        for node in neighbours(pending.pop()):
            if node not in found:
                found.add(node)
                pending.append(node)
    return found


def connected_parts(starts: Iterable[Node], links: Iterable[tuple[Node, Node]]) -> Iterator[set[Node]]:
    """The part that each of `starts` is in, once each. A link goes both ways."""
    neighbours = defaultdict[Node, list[Node]](list)
    for one, other in links:
        neighbours[one].append(other)
        neighbours[other].append(one)
    seen = set[Node]()
    for start in starts:
        if start not in seen:
            part = reachable([start], neighbours.__getitem__)
            seen |= part
            yield part


def reverse_postorder(root: Node, successors: Callable[[Node], Iterable[Node]]) -> list[Node]:
    order = []
    seen = {root}
    stack = [(root, iter(successors(root)))]
    while stack:
        for node in stack[-1][1]:
            if node not in seen:
                seen.add(node)
                stack.append((node, iter(successors(node))))
                break
        else:
            order.append(stack.pop()[0])
    return order[::-1]


def immediate_dominators(order: Sequence[Node], predecessors: Callable[[Node], Iterable[Node]]) -> dict[Node, Node]:
    """Cooper, Harvey and Kennedy's iteration, over nodes in reverse postorder. The root has no entry."""
    number = {node: index for index, node in enumerate(order)}
    parents = {0: 0}
    changed = True
    while changed:
        changed = False
        for index, node in enumerate(order[1:], 1):
            best, *others = (number[source] for source in predecessors(node) if number.get(source) in parents)
            for other in others:
                while best != other:
                    best, other = min(best, other), parents[max(best, other)]
            changed |= parents.get(index) != best
            parents[index] = best
    return {order[index]: order[parent] for index, parent in parents.items() if index}


def smallest_cut(edges: Iterable[tuple[Node, Node, float]], source: Node, sink: Node) -> set[Node]:
    """The fewest nodes on the source's side that cut it off from the sink with the least capacity, by Dinitz's flow."""
    numbers, room = {source: 0, sink: 1}, defaultdict[int, dict[int, float]](dict)
    for tail, head, capacity in edges:
        first, second = numbers.setdefault(tail, len(numbers)), numbers.setdefault(head, len(numbers))
        room[first][second] = room[first].get(second, 0) + capacity
        room[second].setdefault(first, 0)
    while True:
        levels = {0: 0}
        order = [0]
        onward = defaultdict[int, list[int]](list)
        for node in (node for node in order if node != 1):
            for other in (other for other, left in room[node].items() if left):
                if other not in levels:
                    levels[other] = levels[node] + 1
                    order.append(other)
                if levels[other] > levels[node] or other == 1:
                    onward[node].append(other)
        if 1 not in levels:
            return {node for node, number in numbers.items() if number in levels}
        _saturate(room, onward)


def _saturate(room: dict[int, dict[int, float]], onward: dict[int, list[int]]) -> None:
    """Sends flow from node 0 to node 1 along the `onward` edges, which have no cycle, until no path has room."""
    path = [0]
    while path:
        node = path[-1]
        if node == 1:
            flow = min(room[tail][head] for tail, head in pairwise(path))
            for tail, head in pairwise(path):
                room[tail][head] -= flow
                room[head][tail] += flow
            del path[1:]
        elif not onward[node]:
            path.pop()
            if path:
                onward[path[-1]].pop()
        elif room[node][onward[node][-1]]:
            path.append(onward[node][-1])
        else:
            onward[node].pop()

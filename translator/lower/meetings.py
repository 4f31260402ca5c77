"""Where warps meet in some other way than the instruction's own handler would have them."""

from collections.abc import Callable, Sequence

from translator.errors import Position
from translator.flow.graph import Graph
from translator.lower import warpgroups
from translator.lower.barriers import barrier, barrier_in_lds, barriers_in_lds, clear_barriers
from translator.lower.builder import Builder
from translator.lower.registry import Handler
from translator.ptx.program import Function


class Meetings:
    """Kernels may share functions, so this is settled for them all at once. Each comes with its callees."""

    def __init__(self, kernels: Sequence[Sequence[Graph]], largest_block: Callable[[Function], int]) -> None:
        graphs = {graph.function.name: graph for kernel in kernels for graph in kernel}
        self._handlers: dict[str, dict[Position, Handler]] = {name: {} for name in graphs}
        for name, position in barriers_in_lds(graph.function for graph in graphs.values()):
            self._handlers[name][position] = barrier_in_lds
        for name, graph in graphs.items():
            is_whole_block = graph.function.is_kernel and largest_block(graph.function) <= warpgroups.THREADS
            handler: Handler = barrier if is_whole_block else _warpgroup_in_lds
            self._handlers[name] |= dict.fromkeys(warpgroups.waits_that_meet(graph), handler)

    def handlers_of(self, function: Function) -> dict[Position, Handler]:
        return self._handlers[function.name]

    def prepare(self, ir: Builder, functions: Sequence[Function]) -> None:
        """At the start of the kernel that runs these."""
        used = {handler for function in functions for handler in self.handlers_of(function).values()}
        if barrier_in_lds in used:
            ir.outlined("clear.barriers", clear_barriers)
        if _warpgroup_in_lds in used:
            ir.outlined("clear.warpgroups", warpgroups.clear_counters)


def _warpgroup_in_lds(ir: Builder, *_: object) -> None:
    ir.outlined("warpgroup.meet", warpgroups.meet_in_lds)

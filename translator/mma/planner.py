"""Plans a kernel once, keeps the decisions that are wanted, and has them carried out."""

from collections.abc import Sequence
from typing import Protocol

from translator.flow.graph import Graph, build_graph
from translator.flow.ssa import convert_to_ssa
from translator.mma.d4r import D4rRules
from translator.mma.full import FullRules
from translator.mma.layouts import D4R_SCHEME, FULL_SCHEME
from translator.mma.plan import Conversion, Decision, Hazard, Plan, Site
from translator.mma.steps import Convert
from translator.options import Options
from translator.ptx.matrices import is_mma
from translator.ptx.program import Function


class Rules(Protocol):
    """One function's rewrite. Any prefix of its decisions must give right code."""

    decisions: list[Decision]

    def carry_out(self, shadows: Sequence[Decision]) -> tuple[Graph, list[Hazard]]:
        """Gives the function in SSA form. Its sites say how each is lowered; this adds how C and D pass."""


def plan_rewrite(functions: Sequence[Function], options: Options) -> Plan:
    plan = Plan(D4R_SCHEME if options.rules == "d4r" else FULL_SCHEME, [])
    for function in functions:
        mmas = [instruction for instruction in function.instructions if is_mma(instruction.opcode)]
        sites = {x.position: Site(index, x.position, x.opcode.text) for index, x in enumerate(mmas, len(plan.sites))}
        if not sites:
            plan.graphs.append(convert_to_ssa(build_graph(function)))
            continue
        rules: Rules = (D4rRules if options.rules == "d4r" else FullRules)(function, sites, options)
        kept = rules.decisions[: None if options.stop_after is None else options.stop_after - len(plan.decisions)]
        taken = [decision for decision in kept if decision.taken]
        plan.sites += sites.values()
        _record_lowerings(plan.sites, taken)
        graph, hazards = rules.carry_out([decision for decision in taken if decision.kind == "shadow"])
        plan.decisions += kept
        plan.decisions_made += len(rules.decisions)
        plan.conversions += _conversions(graph)
        plan.hazards += hazards
        plan.graphs.append(graph)
    return plan


def _record_lowerings(sites: list[Site], taken: list[Decision]) -> None:
    for decision in taken:
        if decision.kind == "wmma":
            sites[decision.sites[0]].lowering = "single"
        elif decision.kind == "pair":
            for site, partner in (decision.sites, decision.sites[::-1]):
                sites[site].lowering, sites[site].partner = "paired", partner


def _conversions(graph: Graph) -> list[Conversion]:
    found = [
        Conversion(step.line, step.direction, block.loop_depth > 0)
        for block in graph.blocks
        for step in block.code
        if isinstance(step, Convert) and not step.is_free
    ]
    return sorted(found, key=lambda conversion: conversion.line)

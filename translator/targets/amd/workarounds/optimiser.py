"""The rules for the optimiser's own faults, which see the IR as we write it."""

import re
from collections import defaultdict

from translator.graphs import reachable
from translator.targets.amd.workarounds.functions import DEFINITION, MOVES, Function, Statement

_ORDERS_FLOATS = re.compile(r" [ou][lg][te] ")


def _keep_reciprocals(module: str) -> str:
    """The optimiser works out `v_rcp_f32` of a constant with the subnormals that it flushes, unless it is strict."""
    return re.sub(r"call float @llvm\.amdgcn\.rcp\(float (?:bitcast \(.*?\)|[^)]*)\)", r"\g<0> strictfp", module)


def _fence_wide_integers(module: str) -> str:
    """`isKnownExactCastIntToFP` counts an integer's significant bits, and forgets that an f16 overflows."""
    if not re.search(r"fptrunc .* to (?:<\d+ x )?half", module):
        return module
    fenced = r"\1..exact = \2 to \3\4\n  \1 = call \3 @llvm.arithmetic.fence(\3 \1..exact)\4"
    return re.sub(r"(%[-\w$.]+) = ([su]itofp i(?:32|64) %\S+) to (float|double)(.*)", fenced, module)


def _fence_compared_conversions(module: str) -> str:
    """157254.

    A select of a float that is compared and converted is taken for a minimum or maximum, and made anew with another
    comparison. That one gives the other zero.
    """

    def edited(definition: re.Match[str]) -> str:
        if " fcmp " not in definition[0]:
            return definition[0]
        function = Function(definition[0])
        for conversion in _compared_conversions(function):
            type, converted = conversion.result_type, function.new_name("converted")
            function.before[conversion.row].append(f"  {converted} = {conversion.opcode}{conversion.rest}")
            fence = f"call {type} @llvm.arithmetic.fence({type} {converted}){conversion.location}"
            function.lines[conversion.row] = f"  {conversion.result} = {fence}"
        return str(function)

    return DEFINITION.sub(edited, module) if " fpext " in module or " fptrunc " in module else module


def _compared_conversions(function: Function) -> list[Statement]:
    """Those whose source or result may turn out to be the very value that a comparison orders."""
    aliases = defaultdict[str, list[str]](list)
    for move in function.all(*MOVES, "fpext", "fptrunc", "fneg", "trunc", "zext", "lshr", "shl", "extractvalue"):
        # The first operand of a select is its condition, and those of a phi include blocks.
        sources = move.names[1:] if move.opcode == "select" else move.names
        for source in filter(lambda name: not function.is_block(name), sources):
            aliases[source].append(move.result or "")
            aliases[move.result or ""].append(source)
    comparisons = (comparison for comparison in function.all("fcmp") if _ORDERS_FLOATS.search(comparison.rest))
    compared = reachable((name for comparison in comparisons for name in comparison.names), aliases.__getitem__)
    return [conversion for conversion in function.all("fpext", "fptrunc") if conversion.result in compared]


OPTIMISER_RULES = [_keep_reciprocals, _fence_wide_integers, _fence_compared_conversions]


def remove_arithmetic_fences(module: str) -> str:
    """They were for the optimiser, and the back end fails on a uniform one."""
    fence = r"(?:tail )?call (\w+|<\d+ x \w+>) @llvm\.arithmetic\.fence\S*\((.*?)\)"
    return re.sub(fence, r"bitcast \2 to \1", module)

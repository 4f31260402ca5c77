"""Shorter spellings of what makes lines of code long: mangled names, and runs of registers."""

import re
from functools import lru_cache
from itertools import pairwise

from translator.api.terms import plain_name, shortened

_MANGLED = re.compile(r"(?<![\w$])_Z[\w$]{24,}")
#: What tells a parameter, or a function's own variable, from the others.
_ENDING = re.compile(r"(?:_param_\d+|(?<=E)\d\d?[a-z_]\w{0,24}?)$")
_LONGEST_STEM = 20
_LIST = re.compile(r"%[a-z]+[1-9]\d{0,8}\b(?:\s*,\s*%[a-z]+[1-9]\d{0,8}\b(?![.$])){2,}")
_REGISTER = re.compile(r"(%[a-z]+)(\d+)")


@lru_cache(maxsize=4096)
def abbreviated(line: str) -> str:
    """A run is shortened only within braces, where the operands are one list."""
    line = re.sub(r"\{[^{}]*\}", lambda braces: _LIST.sub(_runs, braces[0]), line)
    return _MANGLED.sub(_name, line)


def _name(mangled: re.Match[str]) -> str:
    is_local = mangled[0].startswith("_ZZ")
    stem = plain_name(mangled[0].replace("_ZZ", "_Z", is_local)).rpartition("::")[2]
    ending = found[0] if (found := _ENDING.search(mangled[0])) and (is_local or found[0][0] == "_") else ""
    return f"{shortened(stem, _LONGEST_STEM).removesuffix('…')}…{ending.lstrip('0123456789')}"


def _runs(registers: re.Match[str]) -> str:
    """The numbers may go up or down."""
    runs: list[list[re.Match[str]]] = []
    for register in _REGISTER.finditer(registers[0]):
        run = [*runs[-1][-2:], register] if runs else []
        steps = {int(b[2]) - int(a[2]) if a[1] == b[1] else 0 for a, b in pairwise(run)}
        if steps in ({1}, {-1}):
            runs[-1].append(register)
        else:
            runs.append([register])
    if all(len(run) < 3 for run in runs):
        return registers[0]
    return ",".join(
        f"{run[0][0]}…{run[-1][0]}" if len(run) > 2 else ",".join(register[0] for register in run) for run in runs
    )

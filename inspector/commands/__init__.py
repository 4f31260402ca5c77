"""One module for each command, with a `run(module, arguments)` that returns the exit status."""

import sys
from argparse import Namespace
from collections.abc import Iterable
from enum import IntEnum

from inspector.text import diagnostic
from translator.errors import InputError, Position
from translator.lower.function import Gap
from translator.ptx.module import Module
from translator.source import Source


class Status(IntEnum):
    DONE = 0
    DIFFERENT = 1
    BAD_INPUT = 2
    NOT_TRANSLATED = 3
    INCONCLUSIVE = 4


def print_gaps(gaps: Iterable[Gap], source: Source) -> None:
    for gap in gaps:
        column = max(0, source.lines[gap.line - 1].find(gap.opcode.partition(".")[0])) + 1
        print(diagnostic(source.name, f"gap: {gap.message}", Position(gap.line, column), source), file=sys.stderr)


def kernels_for(module: Module, arguments: Namespace) -> list[str]:
    kernels = module.select_kernels(arguments.kernel)
    if arguments.options.site_off and len(kernels) > 1:
        raise InputError("--site-off numbers the sites of one kernel: name it with --kernel")
    return kernels

"""`ptx-inspect emit`: one stage of the translation, with the selected kernels in one module."""

import sys
from argparse import Namespace
from pathlib import Path

from inspector.commands import Status, print_gaps
from inspector.files import OutputError, refuse_to_replace, write_to_standard_output, write_whole
from inspector.text import diagnostic
from translator import InputError, Kernel
from translator.api.catalogue import Catalogue
from translator.api.emitting import Program


def run(catalogue: Catalogue, arguments: Namespace) -> Status:
    stage = arguments.stage
    if stage in ("obj", "hsaco") and not arguments.output and sys.stdout.isatty():
        raise OutputError(f"--as {stage} is not text: name a file with -o")
    if arguments.after and stage != "ssa":
        raise InputError("--after names a pass on the SSA form, so it goes with --as ssa")
    refuse_to_replace(arguments.output, [Path(catalogue.name)])
    program = Program(_selected(catalogue, arguments))
    for module, gaps in program.gaps.items():
        print_gaps(gaps, module.source)
    has_gaps = any(program.gaps.values())
    if has_gaps and not arguments.allow_gaps:
        print("ptx-inspect: nothing is written, since the code would be wrong; see --allow-gaps", file=sys.stderr)
        return Status.NOT_TRANSLATED
    data = program.emit(stage, arguments.after)
    if stage == "ir":
        for failure in program.foreseen_failures():
            print(diagnostic(catalogue.name, f"warning: {failure}"), file=sys.stderr)
    if arguments.output:
        write_whole(arguments.output, data)
    else:
        write_to_standard_output(data)
    for advice in program.launch_advice if stage != "ssa" else ():
        print(diagnostic(catalogue.name, f"note: {advice}"), file=sys.stderr)
    return Status.NOT_TRANSLATED if has_gaps else Status.DONE


def _selected(catalogue: Catalogue, arguments: Namespace) -> list[Kernel]:
    if arguments.kernel:
        return [Kernel(*catalogue.choose(arguments.kernel), arguments.options)]
    modules = catalogue.select(None)
    return [Kernel(module, name, arguments.options) for module in modules for name in module.select_kernels(None)]

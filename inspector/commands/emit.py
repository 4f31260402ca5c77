"""`ptx-inspect emit`: one stage of the translation, with the selected kernels in one module."""

import sys
from argparse import Namespace
from pathlib import Path

from inspector.commands import Status, print_gaps, refuse_vetoes_of_several
from inspector.files import OutputError, refuse_to_replace, write_to_standard_output, write_whole
from inspector.text import diagnostic
from translator import InputError, Kernel
from translator.containers.catalogue import choose
from translator.containers.inputs import Input
from translator.pipeline import translate
from translator.source import blaming
from translator.translation import Translation, combine

_BINARY_STAGES = ("obj", "hsaco")


def run(input: Input, arguments: Namespace) -> Status:
    if arguments.stage in _BINARY_STAGES and not arguments.output and sys.stdout.isatty():
        raise OutputError(f"--as {arguments.stage} is not text: name a file with -o")
    if arguments.after and arguments.stage != "ssa":
        raise InputError("--after names a pass on the SSA form, so it goes with --as ssa")
    refuse_to_replace(arguments.output, [Path(input.name)])
    if arguments.kernel:
        module, name = choose(input, arguments.kernel)
        kernels = {module: [name]}
    else:
        kernels = {module: module.select_kernels(None) for module in input.select(None)}
    refuse_vetoes_of_several(sum(map(len, kernels.values())), arguments)
    translations = []
    for module, names in kernels.items():
        with blaming(module.name, module.source):
            translations.append(translate(module, names, arguments.options, with_all_variables=True))
        print_gaps(translations[-1].lowered.gaps, module.source)
    gaps = any(each.lowered.gaps for each in translations)
    if gaps and not arguments.allow_gaps:
        print("ptx-inspect: nothing is written, since the code would be wrong; see --allow-gaps", file=sys.stderr)
        return Status.NOT_TRANSLATED
    if arguments.stage == "ssa":
        selected = (Kernel(module, name, arguments.options) for module, names in kernels.items() for name in names)
        data = "\n".join(x.listing("ssa", after=arguments.after, allow_gaps=True) for x in selected).encode()
    else:
        data = _code(combine(translations), arguments.stage, input.name)
    if arguments.output:
        write_whole(arguments.output, data)
    else:
        write_to_standard_output(data)
    if arguments.stage != "ssa" and (advice := translations[0].target.launch_advice):
        print(diagnostic(input.name, f"note: {advice}"), file=sys.stderr)
    return Status.NOT_TRANSLATED if gaps else Status.DONE


def _code(translation: Translation, stage: str, file: str) -> bytes:
    if stage == "ir":
        for kernel, functions in translation.functions.items():
            if complaint := translation.target.foresee_failure(kernel, functions):
                print(diagnostic(file, f"warning: {complaint}"), file=sys.stderr)
        return translation.lowered.text.encode()
    compiled = translation.compilation(stage in _BINARY_STAGES, allow_missing_waits=stage == "opt-ir").run()
    if stage in _BINARY_STAGES:
        return translation.target.link(compiled.object) if stage == "hsaco" else compiled.object
    return (compiled.assembly if stage == "asm" else compiled.optimised_ir).encode()

"""`ptx-inspect emit`: one stage of the translation, with the selected kernels in one module."""

import sys
from argparse import Namespace
from pathlib import Path

from inspector.commands import Status, kernels_for, print_gaps
from inspector.files import OutputError, refuse_to_replace, write_whole
from translator.backend.linker import link
from translator.pipeline import Translation, translate
from translator.ptx.module import Module

_BINARY_STAGES = ("obj", "hsaco")


def run(module: Module, arguments: Namespace) -> Status:
    if arguments.stage in _BINARY_STAGES and not arguments.output and sys.stdout.isatty():
        raise OutputError(f"--as {arguments.stage} is not text: name a file with -o")
    refuse_to_replace(arguments.output, [Path(arguments.file)])
    translation = translate(module, kernels_for(module, arguments), arguments.options)
    gaps = translation.lowered.gaps
    print_gaps(gaps, module.source)
    if gaps and not arguments.allow_gaps:
        print("ptx-inspect: nothing is written, since the code would be wrong; see --allow-gaps", file=sys.stderr)
        return Status.NOT_TRANSLATED
    data = _stage(translation, arguments.stage)
    if arguments.output:
        write_whole(arguments.output, data)
    else:
        sys.stdout.buffer.write(data)
    return Status.NOT_TRANSLATED if gaps else Status.DONE


def _stage(translation: Translation, stage: str) -> bytes:
    if stage == "ir":
        return translation.lowered.text.encode()
    compiled = translation.compilation(as_object=stage in _BINARY_STAGES).run()
    if stage in _BINARY_STAGES:
        return link(compiled.object) if stage == "hsaco" else compiled.object
    return (compiled.assembly if stage == "asm" else compiled.optimised_ir).encode()

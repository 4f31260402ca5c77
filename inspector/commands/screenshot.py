"""`ptx-inspect screenshot`: the inspector's screen, with no terminal."""

from argparse import Namespace
from functools import partial
from pathlib import Path

import translator
from inspector.commands import Status
from inspector.commands.headless import capture_overview, save_from_screen
from inspector.files import refuse_to_replace
from inspector.reports import export
from translator import Module


def run(module: Module | None, arguments: Namespace) -> Status:
    export.check_format(arguments.output)
    path = Path(module.source.path if module else arguments.input.name)
    refuse_to_replace(arguments.output, [path, arguments.launch, _data_of(arguments.launch)])
    if module is None:
        export.save(capture_overview(arguments), arguments.output)
        return Status.DONE
    return save_from_screen(module, arguments, export.capture, partial(export.save, path=arguments.output))


def _data_of(launch: Path | None) -> Path | None:
    if launch is None:
        return None
    return launch.parent / str(translator.Launch.read(launch).description.get("data", ""))

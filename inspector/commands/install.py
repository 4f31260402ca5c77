"""`ptx-inspect install`: our translation in place of another program's, with a line for each module."""

import json
import sys
from argparse import Namespace

from inspector.commands import Status, print_error
from inspector.progress import progress_line
from inspector.text import diagnostic, printable
from translator import install
from translator.api.catalogue import Catalogue

_WORDS = {"installed": "installed", "restored": "restored", "left": "left alone", "absent": "passed over"}


def run(catalogue: Catalogue, arguments: Namespace) -> Status:
    with progress_line() as show:
        done = install(
            catalogue, arguments.into, arguments.options, at=arguments.at, undo=arguments.undo, progress=show
        )
    if arguments.json:
        print(json.dumps(done.as_json(), indent=2))
    else:
        for step in done.steps:
            device = f" for {step.device}" if step.device else ""
            subject = ", ".join(filter(None, (catalogue.short_name(step.module), step.kernel)))
            print(printable(f"{subject}: {_WORDS[step.outcome]}{device}: {step.message}"))
    sys.stdout.flush()
    for error in done.errors:
        print_error(error)
    outcomes = {step.outcome for step in done.steps}
    if outcomes <= {"absent"} and arguments.into == "zluda" and not arguments.undo:
        print(diagnostic(done.at, "it has none of these modules: run the program under ZLUDA once"), file=sys.stderr)
        return Status.BAD_INPUT
    if done.errors:
        return Status.BAD_INPUT
    return Status.NOT_TRANSLATED if "left" in outcomes else Status.DONE

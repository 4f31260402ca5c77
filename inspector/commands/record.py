"""`ptx-inspect record`: runs a Triton program with no GPU, and keeps its launches."""

import os
import signal
from argparse import Namespace
from typing import NoReturn

from translator import InputError
from translator.api.recording.programs import environment_to_record


def run(arguments: Namespace) -> NoReturn:
    """The program takes this process over, so the terminal, the signals and the exit status are its own."""
    environment = environment_to_record(
        arguments.output, arguments.options, arguments.sm, arguments.on, arguments.limit
    )
    # Python ignores this signal, and a program would inherit that.
    ignoring = signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execvpe(arguments.program[0], arguments.program, environment)
    except OSError as error:
        signal.signal(signal.SIGPIPE, ignoring)
        raise InputError(f"cannot run {arguments.program[0]}: {error.strerror}") from None

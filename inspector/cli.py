"""`ptx-inspect`: reads the input, runs a command, and turns errors into messages and an exit status."""

import gc
import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from inspector.arguments import parse_arguments
from inspector.commands import Status
from inspector.files import OutputError
from inspector.text import describe_error, diagnostic, printable, start_of_line
from translator.backend.compiler import CompileError
from translator.errors import InputError, LaunchError, RunError
from translator.ptx.module import Module
from translator.source import read_file, read_stream

_INTERRUPTED, _PIPE_CLOSED = 130, 141


def main(words: Sequence[str] | None = None) -> int:
    # A compiler's objects mostly live on. At the default of 700, a third of the time goes to looking at them again.
    gc.set_threshold(100_000)
    arguments = parse_arguments(sys.argv[1:] if words is None else words, os.environ)
    try:
        status = _run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # Python flushes standard output once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    return status


def _run(arguments: Namespace) -> Status:
    name = "<stdin>" if arguments.file == "-" else arguments.file or "ptx-inspect"
    source = None
    try:
        if arguments.file:
            source = read_stream(sys.stdin.buffer, name) if arguments.file == "-" else read_file(Path(name))
        # Imported by name, so that `report` and `emit` do not wait for Textual to load.
        command = import_module(f"inspector.commands.{arguments.command.replace('-', '_')}")
        return Status(command.run(source and Module(source), arguments))
    except LaunchError as error:
        print(describe_error(str(arguments.launch or name), error, None), file=sys.stderr)
        return Status.BAD_INPUT
    except RunError as error:
        first, *others = error.message.split("\n")
        assert source
        print(
            diagnostic(name, first, start_of_line(source, error.line), source),
            *map(printable, others),
            sep="\n",
            file=sys.stderr,
        )
        return Status.NOT_TRANSLATED if error.is_ours else Status.DIFFERENT
    except InputError as error:
        print(describe_error("ptx-inspect" if isinstance(error, OutputError) else name, error, source), file=sys.stderr)
        return Status.BAD_INPUT
    except CompileError as error:
        print(*map(printable, f"{name}: {error}".split("\n")), sep="\n", file=sys.stderr)
        return Status.NOT_TRANSLATED

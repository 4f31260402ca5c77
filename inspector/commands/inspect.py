"""`ptx-inspect FILE`: the inspector."""

import sys
from argparse import Namespace

from inspector.app import Inspector
from inspector.commands import Status
from inspector.samples import sample_files
from inspector.screens.main import MainScreen
from translator.errors import InputError
from translator.ptx.module import Module
from translator.simulate.launch import read_launch
from translator.source import read_file


def run(module: Module | None, arguments: Namespace) -> Status:
    app = make_app(module, arguments)
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InputError("the inspector needs a terminal; `report` and `screenshot` work without one")
    app.run()
    return Status.DONE if not app.return_code else Status.NOT_TRANSLATED


def make_app(module: Module | None, arguments: Namespace) -> Inspector:
    opened = module or Module(read_file(sample_files()[0]))
    kernel = opened.first_kernel(arguments.kernel)
    # An error in the kernel that was asked for belongs on the command line, where an editor can follow it.
    opened.reachable_from(kernel)
    main = MainScreen(opened, kernel, arguments.options, arguments.from_environment)
    main.limit = arguments.limit
    if arguments.launch:
        read_launch(arguments.launch)
        main.launch = opened.source.name, arguments.launch
    return Inspector(main, arguments.theme, offers_samples=module is None)

"""`ptx-inspect bug-report`: what the R key writes, with no terminal."""

from argparse import Namespace
from functools import partial

from inspector.commands import Status
from inspector.commands.headless import save_from_screen
from inspector.files import check_new_folder
from inspector.reports import bug_report
from translator import Module


def run(module: Module, arguments: Namespace) -> Status:
    check_new_folder(arguments.output)
    save = partial(
        bug_report.write, folder=arguments.output, is_redacted=arguments.redact, with_kernel=arguments.with_kernel
    )
    return save_from_screen(module, arguments, bug_report.gather, save)

"""`ptx-inspect profile`: where the cycles go, by a model of one compute unit."""

import json
from argparse import Namespace

from inspector.commands import Status, print_lines
from inspector.commands.launching import describe_choices, kernel_and_launch
from inspector.hot_spots import describe_profile
from inspector.progress import progress_line
from translator import ForeignKernel, Kernel, Module, profile


def run(subject: Module | ForeignKernel, arguments: Namespace) -> Status:
    kernel: Kernel | ForeignKernel
    with progress_line() as show:
        if isinstance(subject, Module):
            kernel, launch = kernel_and_launch(subject, arguments, show)
            result = profile(kernel, launch, limit=arguments.limit, progress=show)
        else:
            result = profile(subject, arguments.launch, limit=arguments.limit, progress=show)
    if arguments.json:
        print(json.dumps(result.as_json(), indent=2))
    else:
        choices = describe_choices(subject, result.launch, arguments) if isinstance(subject, Module) else ()
        print_lines(f"{result.kernel} on {result.arch}:", *describe_profile(result, subject.source.lines), *choices)
    return Status.DONE

"""`ptx-inspect mma`: whether an MMA form is valid, and its operands, layouts and lowering."""

from argparse import Namespace

from inspector.commands import Status
from translator.api.mma_forms import describe_mma, example_of_mma, list_mmas


def run(arguments: Namespace) -> Status:
    if arguments.ptx:
        print(example_of_mma(arguments.opcode or "").rstrip())
    elif arguments.opcode is None:
        print(*list_mmas(), sep="\n")
    else:
        print(*describe_mma(arguments.opcode, arguments.options), sep="\n")
    return Status.DONE

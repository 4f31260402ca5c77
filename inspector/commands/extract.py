"""`ptx-inspect extract`: each module in a `.ptx` file of its own, byte for byte."""

from argparse import Namespace

from inspector.commands import Status, print_error
from inspector.files import add_file
from inspector.text import printable
from translator import InputError
from translator.api.catalogue import Catalogue
from translator.api.terms import NoPtxError


def run(catalogue: Catalogue, arguments: Namespace) -> Status:
    status = Status.DONE
    for module in catalogue.extract():
        try:
            if isinstance(module, InputError):
                raise module
            add_file(path := arguments.output / module.name, module.data)
            print(printable(str(path)))
        except InputError as error:
            if arguments.module or not isinstance(error, NoPtxError):
                print_error(error)
                status = Status.BAD_INPUT
    return status

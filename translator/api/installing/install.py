"""`install`, as other programs and the command see it."""

import os
from typing import Literal

from translator.api.catalogue import Catalogue, File, open_catalogue
from translator.api.installing.d4r import install_into_d4r, restore_d4r
from translator.api.installing.dumps import read_dump
from translator.api.installing.results import Installation
from translator.api.installing.zluda import install_into_zluda, restore_zluda
from translator.api.jobs import Job, Progress
from translator.api.translating import options_of
from translator.checking import check_choice, check_switch, path_of
from translator.containers.zluda_cache import usual_path
from translator.errors import InputError
from translator.options import Options


def install(
    file: File | Catalogue,
    into: Literal["zluda", "d4r"],
    options: Options | None = None,
    *,
    at: str | os.PathLike[str] | None = None,
    undo: bool = False,
    module: str | None = None,
    progress: Progress | None = None,
) -> Installation:
    """Puts our translation of a dump's modules in ZLUDA's cache, which is `at` a path or else in its usual place.

    Each is built for the GPU that ZLUDA built it for. For d4r, `at` is a folder of overrides, and they are built for
    the options' `arch`. `undo` puts back what was there.
    """
    check_choice("into", into, ("zluda", "d4r"))
    options = options_of(options)
    check_switch("undo", undo)
    if into == "d4r" and at is None:
        raise InputError("d4r's overrides need a folder: name it with --at")
    path = usual_path() if at is None else path_of("at", at)
    job = Job(progress=progress)
    catalogue = file if isinstance(file, Catalogue) else open_catalogue(file, module)
    modules, errors = read_dump(catalogue, job)
    if errors and not any(dumped.is_wanted for dumped in modules):
        raise errors[0]
    if into == "d4r":
        steps = restore_d4r(modules, path, options) if undo else install_into_d4r(modules, path, options, job)
    else:
        steps = restore_zluda(modules, path) if undo else install_into_zluda(modules, path, options, job)
    return Installation(str(path), tuple(steps), tuple(errors))

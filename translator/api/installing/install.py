"""`install`, as other programs and the command see it."""

import os
from typing import Literal

from translator.api.catalogue import Catalogue, File, open_catalogue
from translator.api.installing.dumps import read_dump
from translator.api.installing.results import Installation
from translator.api.installing.zluda import install_into_zluda, restore_zluda
from translator.api.jobs import Job, Progress
from translator.api.translating import options_of
from translator.checking import check_choice, check_switch, path_of
from translator.containers.zluda_cache import usual_path
from translator.options import Options


def install(
    file: File | Catalogue,
    into: Literal["zluda"],
    options: Options | None = None,
    *,
    at: str | os.PathLike[str] | None = None,
    undo: bool = False,
    module: str | None = None,
    progress: Progress | None = None,
) -> Installation:
    """Puts our translation of a dump's modules in ZLUDA's cache, which is `at` a path or else in its usual place.

    Each is built for the GPU that ZLUDA built it for, whatever `arch` is. `undo` puts back what was there.
    """
    check_choice("into", into, ("zluda",))
    options = options_of(options)
    check_switch("undo", undo)
    path = usual_path() if at is None else path_of("at", at)
    job = Job(progress=progress)
    catalogue = file if isinstance(file, Catalogue) else open_catalogue(file, module)
    modules, errors = read_dump(catalogue, job)
    if errors and not modules:
        raise errors[0]
    steps = restore_zluda(modules, path) if undo else install_into_zluda(modules, path, options, job)
    return Installation(str(path), tuple(steps), tuple(errors))

"""Makes a recording in each Python process that a command starts. It is not promised."""

import atexit
import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from translator.api.recording.folder import Folder
from translator.api.recording.recording import check_extra, record
from translator.options import Options, Veto

#: `startup/sitecustomize.py` looks for it too.
_VARIABLE = "PTX_INSPECT_RECORD"


def environment_to_record(
    folder: Path, options: Options, sm: int, on: Literal["gfx", "ptx", "opencl"] | None, limit: int | None
) -> dict[str, str]:
    """Ours, with what makes Python start a recording. What is wrong is said here, before any program runs."""
    record(folder, options, sm=sm, on=on, limit=limit)
    check_extra()
    Folder(folder)
    request = {"folder": str(folder.absolute()), "options": options.as_json(), "sm": sm, "on": on, "limit": limit}
    paths = [str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH")]
    return os.environ | {_VARIABLE: json.dumps(request), "PYTHONPATH": os.pathsep.join(filter(None, paths))}


def record_until_exit(environment: Mapping[str, str]) -> None:
    request = json.loads(environment[_VARIABLE])
    vetoes = tuple(Veto(**veto) for veto in request["options"].pop("site_off"))
    recording = record(**request | {"options": Options(**request["options"], site_off=vetoes)})

    def finish() -> None:
        recording.__exit__()
        if recording.launches or recording.left_out:
            print(*(f"ptx-inspect: {line}" for line in recording.describe()), sep="\n", file=sys.stderr)

    recording.__enter__()
    atexit.register(finish)

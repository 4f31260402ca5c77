"""Compiles CUDA source to PTX with the user's nvcc."""

import os
import re
import shutil
import tempfile
from pathlib import Path

from translator.errors import InputError
from translator.processes import run_to_end

SUFFIX, LABEL = ".cu", "ptx"
_TARGET = "sm_89"
_MOST_LINES_QUOTED = 12
#: nvcc gives its file's name to a shell, in double quotes.
_MEANT_FOR_A_SHELL = re.compile(r'[$`"\n]' if os.name == "posix" else r'[%"]')


def compile_to_ptx(path: Path) -> bytes:
    """Other flags, and another target, come from nvcc's own NVCC_APPEND_FLAGS."""
    if not (nvcc := shutil.which("nvcc")):
        raise InputError("CUDA source needs nvcc, from NVIDIA's CUDA Toolkit, on PATH; or give the PTX")
    if found := _MEANT_FOR_A_SHELL.search(str(path.absolute())):
        raise InputError(f"nvcc would let a shell read the {found[0]!r} in this path; rename the file or its folder")
    try:
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder, "module.ptx")
            command = [nvcc, "--ptx", "-lineinfo", f"-arch={_TARGET}", "-o", str(output), str(path.absolute())]
            done = run_to_end(command, scratch=folder)
            if not done.status:
                return output.read_bytes()
    except OSError as error:
        raise InputError(f"cannot run nvcc: {error.strerror}") from None
    lines = [line for line in done.output.splitlines() if line.strip()]
    first = next((index for index, line in enumerate(lines) if re.search("error|fatal", line)), 0)
    reason, *rest = lines[first : first + _MOST_LINES_QUOTED] or [f"status {done.status}"]
    raise InputError(f"nvcc failed: {reason.replace(f'{path.absolute().parent}{os.sep}', '')}", notes=rest)

"""A folder of d4r's native overrides: `NAME.hsaco` for each kernel, and a manifest that ties it to its PTX."""

import os
import re
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from translator.errors import InputError
from translator.source import blaming

#: What d4r reads of a name in the manifest.
LONGEST_NAME = 127
_MANIFEST = "d4r-kernels.txt"
_HEADING = "# Written by ptx-inspect, which may replace or remove each file that is listed here."
_LISTED = re.compile(r"^([\w$%]+) ([0-9a-f]{16})$", re.MULTILINE)
_FNV_BASIS, _FNV_PRIME = 0xCBF29CE484222325, 0x100000001B3


class Override(NamedTuple):
    ptx_hash: str
    code_object: bytes


def fnv1a(data: bytes) -> str:
    """Of 64 bits, as the manifest spells it."""
    state = _FNV_BASIS
    for byte in data:
        state = (state ^ byte) * _FNV_PRIME & (2**64 - 1)
    return f"{state:016x}"


class OverrideFolder:
    """It must be new, empty or ours, since d4r's own kernels are written by hand and must not be lost."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._saying_why():
            manifest = path / _MANIFEST
            text = manifest.read_text(encoding="utf-8-sig", errors="replace") if manifest.exists() else ""
            if not text.startswith(_HEADING) and path.exists() and any(path.iterdir()):
                raise InputError("the folder has files that are not ours, and nothing is changed: name a new one")
        #: The hash of each kernel's PTX, by its name.
        self.listed: dict[str, str] = dict(_LISTED.findall(text))

    def is_anothers(self, kernel: str) -> bool:
        return kernel not in self.listed and os.path.lexists(self._file_of(kernel))

    def add(self, overrides: Mapping[str, Override]) -> None:
        """All is written before any takes its place, so a full disk changes nothing."""
        with self._saying_why():
            self._path.mkdir(parents=True, exist_ok=True)
            files = {self._file_of(kernel): override.code_object for kernel, override in overrides.items()}
            self.listed |= {kernel: override.ptx_hash for kernel, override in overrides.items()}
            self._write(files)

    def remove(self, kernels: Collection[str]) -> None:
        with self._saying_why():
            self.listed = {kernel: ptx_hash for kernel, ptx_hash in self.listed.items() if kernel not in kernels}
            self._write({})
            for kernel in kernels:
                self._file_of(kernel).unlink(missing_ok=True)
            if [file.name for file in self._path.iterdir()] == [_MANIFEST] and not self.listed:
                (self._path / _MANIFEST).unlink()
                self._path.rmdir()

    def _write(self, files: Mapping[Path, bytes]) -> None:
        lines = [_HEADING, *(f"{kernel} {ptx_hash}" for kernel, ptx_hash in sorted(self.listed.items())), ""]
        files = {**files, self._path / _MANIFEST: "\n".join(lines).encode()}
        with tempfile.TemporaryDirectory(dir=self._path, prefix=".ptx-inspect-") as drafts:
            for file, data in files.items():
                Path(drafts, file.name).write_bytes(data)
            for file in files:
                Path(drafts, file.name).replace(file)

    def _file_of(self, kernel: str) -> Path:
        return self._path / f"{kernel}.hsaco"

    @contextmanager
    def _saying_why(self) -> Iterator[None]:
        with blaming(str(self._path)):
            try:
                yield
            except OSError as error:
                raise InputError(f"cannot use the folder: {error.strerror}") from None

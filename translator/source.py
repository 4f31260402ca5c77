"""A file of PTX, read as text."""

import io
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from stat import S_ISREG
from typing import BinaryIO

from translator.errors import InputError

MAX_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Source:
    name: str
    text: str
    #: Of the file as it was read, if it is one that can be read again.
    stamp: tuple[int, ...] | None = None

    @cached_property
    def lines(self) -> list[str]:
        # Not `splitlines`: a form feed in a comment does not end a line for the parser.
        return self.text.removesuffix("\n").split("\n")


def stamp_of(path: Path) -> tuple[int, ...] | None:
    """It changes when the file does."""
    with suppress(OSError):
        if S_ISREG((status := path.stat()).st_mode):
            return status.st_mtime_ns, status.st_size, status.st_ino
    return None


def read_file(path: Path) -> Source:
    stamp = stamp_of(path)
    try:
        with path.open("rb") as stream:
            return replace(read_stream(stream, str(path)), stamp=stamp)
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}") from None


def read_stream(stream: BinaryIO, name: str) -> Source:
    data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise InputError(f"the file is larger than the limit of {MAX_BYTES // 2**20} MiB")
    # PTX that is dumped from a process keeps its C string's terminator.
    text = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig", errors="replace").read().rstrip("\0\n")
    if "\0" in text:
        raise InputError("not PTX text: it holds NUL bytes, so it is a binary file or was saved as UTF-16")
    if not text or text.isspace():
        raise InputError("the file is empty")
    return Source(name, text + "\n")

"""A file of PTX, read as text."""

import io
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from translator.errors import InputError

MAX_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Source:
    name: str
    text: str

    @cached_property
    def lines(self) -> list[str]:
        # Not `splitlines`: a form feed in a comment does not end a line for the parser.
        return self.text.removesuffix("\n").split("\n")


def read_file(path: Path) -> Source:
    try:
        with path.open("rb") as stream:
            return read_stream(stream, str(path))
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
    if not text.strip():
        raise InputError("the file is empty")
    return Source(name, text + "\n")

"""An input as a whole: its modules, and their kernels by number."""

import io
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, TypeAlias

from translator.checking import check_name, path_of
from translator.containers.catalogue import Listed, choose, list_kernels
from translator.containers.files import Member
from translator.containers.inputs import Input, is_taken_for_ptx
from translator.errors import InputError
from translator.ptx.module import Module
from translator.ptx.outline import starts_like_ptx
from translator.source import blaming

File: TypeAlias = str | os.PathLike[str] | bytes


class Extracted(NamedTuple):
    """A module byte for byte, and the name of a file for it."""

    name: str
    data: bytes


class Catalogue(Input):
    """A file, a folder or a stream that has been opened, and whose modules are read as they are asked for."""

    def blaming(self) -> AbstractContextManager[None]:
        """Meanwhile an error that names no file is about this one."""
        return blaming(self.name)

    def kernels_by_module(self) -> Iterator[list[Listed] | InputError]:
        return list_kernels(self)

    def choose(self, wanted: str) -> tuple[Module, str]:
        """One kernel and its module, by the kernel's number, its name or a part of that."""
        return choose(self, wanted)

    def extract(self) -> Iterator[Extracted | InputError]:
        for member in self.members():
            try:
                yield member if isinstance(member, InputError) else self._extracted(member)
            except InputError as error:
                yield error

    def _extracted(self, member: Member) -> Extracted:
        with blaming(member.name):
            data = _without_terminator(member.unpack())
            if not starts_like_ptx(data):
                raise InputError("not PTX: a module starts with .version")
        name = os.path.relpath(member.path, self.name) if self.is_folder else Path(member.path).name.strip("<>")
        stem = name.removesuffix(".gz").removesuffix(".ptx").removesuffix(".fatbin")
        return Extracted(".".join(filter(None, (stem, member.label, "ptx"))), data)


def open_catalogue(file: File, module: str | None = None) -> Catalogue:
    check_name("module", module)
    if isinstance(file, bytes):
        return Catalogue("<bytes>", module, io.BytesIO(file))
    path_of("file", file, "a path, or a file's contents as bytes")
    name = os.fsdecode(file)
    if "\n" in name and not os.path.lexists(name):
        raise InputError("a string is the name of a file; give PTX itself as bytes, with text.encode()")
    return Catalogue(name, module)


def _without_terminator(data: bytes) -> bytes:
    """In UTF-16 a NUL at the end is half of a character."""
    stripped = data.rstrip(b"\0")
    return data if b"\0" in stripped else stripped


def holds_ptx(path: Path) -> bool:
    """Whether a folder's catalogue would have this file in it, sound or damaged."""
    return is_taken_for_ptx(path)

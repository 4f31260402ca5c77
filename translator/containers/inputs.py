"""What the command line names: a file, a folder or standard input, and a choice among its modules."""

import os
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import BinaryIO, Self

from translator.containers.files import MAGICS, Member, is_ours, members_of_file, members_of_stream
from translator.errors import InputError, NoPtxError
from translator.ptx.module import Module, module_of
from translator.ptx.outline import starts_like_ptx
from translator.source import SNIFFED_BYTES, blaming, stamp_of
from translator.wording import some_of

_PTX_SUFFIXES = {".ptx", ".fatbin"}
_NEWEST_TARGET = 89


class Input:
    """Each error that it gives names its file. In a folder it yields them, and goes on."""

    def __init__(self, name: str, wanted: str | None = None, stream: BinaryIO | None = None) -> None:
        """`wanted` narrows it to the modules with that name, file, label or target. `stream` stands for the file."""
        self.name, self._wanted = name, wanted
        self.is_folder = not stream and os.path.isdir(name)  # noqa: PTH112  (pathlib's raises on a name too long)
        self._members: list[Member] = []
        if not self.is_folder:
            self._members = _members_of_open_file(stream, name) if stream else members_of_file(Path(name))

    def read_again(self) -> Self:
        return type(self)(self.name, self._wanted)

    def widened(self) -> Self:
        """With all its modules, whichever were wanted."""
        whole = copy(self)
        whole._wanted = None
        return whole

    @property
    def has_several(self) -> bool:
        return self.is_folder or sum(map(self._is_wanted, self._members)) > 1

    @cached_property
    def files(self) -> list[Path]:
        """Of a folder, at any depth, without what is hidden. One that cannot be listed stands for its files."""
        found, errors = list[Path](), list[OSError]()
        for folder, folders, names in os.walk(self.name, onerror=errors.append):
            folders[:] = [name for name in folders if not name.startswith(".")]
            found += [path for name in names if not name.startswith(".") and stamp_of(path := Path(folder, name))]
        return sorted(found + [Path(error.filename) for error in errors])

    def short_name(self, name: str) -> str:
        """A member's or a file's name, as `wanted` takes it."""
        if self.is_folder:
            return os.path.relpath(name, self.name)
        return name.removeprefix(str(Path(self.name))).strip("[]") or Path(name).name

    def members(self) -> Iterator[Member | InputError]:
        names, found = [], False
        for member in self._in_folder() if self.is_folder else self._members:
            if isinstance(member, InputError):
                if self._wanted in (None, self.short_name(member.file or "")):
                    found |= not isinstance(member, NoPtxError) or bool(self._wanted)
                    yield member
            elif self._is_wanted(member):
                found = True
                yield member
            else:
                names.append(self.short_name(member.name))
        if not found:
            with blaming(self.name):
                missing = f"no module is named {self._wanted!r}; there are: {some_of(names)}"
                raise InputError(missing if names else "the folder holds no PTX")

    def preferred_members(self) -> Iterator[Member | InputError]:
        """One module of each fatbin: that for the newest target that we translate all of, or else for the oldest."""

        def fatbin_of(member: Member | InputError) -> object:
            return member if isinstance(member, InputError) else (member.path, member.entry and member.entry.fatbin)

        def distance(member: Member | InputError) -> tuple[bool, int]:
            target = member.entry.architecture if isinstance(member, Member) and member.entry else 0
            return target > _NEWEST_TARGET, abs(target - _NEWEST_TARGET)

        chosen = (min(group, key=distance) for _, group in groupby(self.members(), fatbin_of))
        return (member for member in chosen if not isinstance(member, NoPtxError) or self._wanted)

    def preferred(self) -> Iterator[Module | InputError]:
        return map(opened, self.preferred_members())

    def select(self, kernel: str | None) -> list[Module]:
        """The one module that has `kernel`, or with no name all that have any."""
        found, errors = [], []
        for module in self.preferred():
            if isinstance(module, InputError):
                errors.append(module)
            elif module.find_kernels(kernel) or not self.has_several:
                found.append(module)
        if errors and not (kernel and found):
            raise errors[0]
        with blaming(self.name):
            if not found:
                raise InputError(f"no module has a kernel named {kernel!r}" if kernel else "no module has a kernel")
            if kernel and len(found) > 1:
                names = some_of([self.short_name(module.name) for module in found])
                raise InputError(f"{len(found)} modules have {kernel}; give --module one of: {names}")
        return found

    def first(self, kernel: str | None) -> Module:
        """The module with `kernel`, or else the first with MMAs."""
        plain = None
        for module in self.preferred() if kernel is None and self.has_several else ():
            if isinstance(module, Module) and module.kernels:
                if module.count_mmas(module.first_kernel(None)):
                    return module
                plain = plain or module
        return plain or self.select(kernel)[0]

    def _is_wanted(self, member: Member) -> bool:
        names = self.short_name(member.name), self.short_name(member.path), member.label
        return self._wanted in (None, *names, member.entry and member.entry.target)

    def _in_folder(self) -> Iterator[Member | InputError]:
        for path in self.files:
            try:
                yield from _members_among_others(path)
            except InputError as error:
                yield error


def opened(member: Member | InputError) -> Module | InputError:
    if isinstance(member, InputError):
        return member
    try:
        source = member.read()
        with blaming(source.name, source):
            return module_of(source)
    except InputError as error:
        return error


def _members_of_open_file(stream: BinaryIO, name: str) -> list[Member]:
    with blaming(name):
        try:
            return members_of_stream(stream, name)
        except OSError as error:
            raise InputError(f"cannot read it: {error.strerror}") from None


def is_taken_for_ptx(path: Path) -> bool:
    """Whether a folder's input would have this file in it, sound or damaged."""
    try:
        return bool(_members_among_others(path))
    except InputError as error:
        return not isinstance(error, NoPtxError)


def _members_among_others(path: Path) -> list[Member]:
    """A dump folder also holds logs and data. Only a file that is named as PTX is at fault if it is not."""
    if not _PTX_SUFFIXES.isdisjoint(suffix.lower() for suffix in path.suffixes[-2:] if path.suffix in (suffix, ".gz")):
        return members_of_file(path)
    start = MAGICS[0]  # a file that cannot be read is tried, for its error
    with suppress(OSError), path.open("rb") as stream:
        start = stream.read(SNIFFED_BYTES)
    members = members_of_file(path) if is_ours(start) else []
    if members and (members[0].entry or starts_like_ptx(members[0].unpack()[:SNIFFED_BYTES])):
        return members
    with blaming(str(path)):
        raise NoPtxError("not PTX")

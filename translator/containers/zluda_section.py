"""Adds to a code object the section without which ZLUDA takes it for no code of its own."""

import struct
from typing import NamedTuple

_VERSION = 1
_ALIGNMENT = 8
_PROGBITS = 1
_SECTION = struct.Struct("<IIQQQQIIQQ")
#: Where ELF64's header has `e_shoff`, and `e_shnum` with `e_shstrndx` after it.
_TABLE_OFFSET, _SECTION_COUNT = 40, 60


class _Section(NamedTuple):
    name: int
    type: int
    flags: int = 0
    address: int = 0
    offset: int = 0
    size: int = 0
    link: int = 0
    info: int = 0
    alignment: int = _ALIGNMENT
    entry_size: int = 0


def with_zluda_section(code_object: bytes, sm_version: int) -> bytes:
    """Nothing that is loaded moves. The new table of sections is last, since HIP finds an image's end by it."""
    (table,) = struct.unpack_from("<Q", code_object, _TABLE_OFFSET)
    count, names_index = struct.unpack_from("<HH", code_object, _SECTION_COUNT)
    sections = list(map(_Section._make, _SECTION.iter_unpack(code_object[table : table + count * _SECTION.size])))
    image = bytearray(code_object)

    def append(data: bytes) -> int:
        image.extend(bytes(-len(image) % _ALIGNMENT) + data)
        return len(image) - len(data)

    old_names = sections[names_index]
    names = code_object[old_names.offset : old_names.offset + old_names.size] + b"zluda\0"
    sections[names_index] = old_names._replace(offset=append(names), size=len(names))
    contents = struct.pack("<QI", _VERSION, sm_version)
    sections.append(_Section(old_names.size, _PROGBITS, offset=append(contents), size=len(contents)))
    table = append(b"".join(_SECTION.pack(*section) for section in sections))
    struct.pack_into("<Q", image, _TABLE_OFFSET, table)
    struct.pack_into("<H", image, _SECTION_COUNT, len(sections))
    return bytes(image)

"""Reads fatbins. NVIDIA does not document them; docs/input.md has the layout, as nvcc 12 and 13 write it."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass

from translator.errors import InputError
from translator.source import MAX_BYTES

MAGIC = (0xBA55ED50).to_bytes(4, "little")
_HEADER = struct.Struct("<4s2xHQ")
_ENTRY = struct.Struct("<H2xII4xI8xI8xQ8xQ")
_PTX, _CUBIN = 1, 2
_LZ4, _ZSTANDARD = 0x2000, 0x8000
_SUFFIXES = {0x100000: "a", 0x200000: "f"}
_PADDING = re.compile(rb"\0*")


@dataclass(frozen=True)
class Entry:
    #: Which of the file's fatbins it is in. Those of one fatbin are the same source, built for several targets.
    fatbin: int
    kind: int
    architecture: int
    flags: int
    payload: memoryview
    size: int

    @property
    def is_ptx(self) -> bool:
        return self.kind == _PTX

    @property
    def is_cubin(self) -> bool:
        return self.kind == _CUBIN

    @property
    def target(self) -> str:
        return f"sm_{self.architecture}{''.join(x for flag, x in _SUFFIXES.items() if self.flags & flag)}"

    def unpack(self) -> bytes:
        if self.size > MAX_BYTES:
            raise InputError(f"the module says that it has {self.size:,} bytes; the limit is {MAX_BYTES // 2**20} MiB")
        if not self.flags & (_LZ4 | _ZSTANDARD):
            return bytes(self.payload)
        import lz4.block  # these two would slow every start
        import zstandard

        try:
            if self.flags & _LZ4:
                data = bytes(lz4.block.decompress(self.payload, self.size))
            else:
                data = zstandard.ZstdDecompressor().stream_reader(self.payload).read(self.size + 1)
        except (lz4.block.LZ4BlockError, zstandard.ZstdError) as error:
            raise InputError(f"the compressed module is damaged: {error}") from None
        if len(data) != self.size:
            raise InputError(f"the compressed module is damaged: it does not unpack to its {self.size:,} bytes")
        return data


def read_entries(sections: list[memoryview]) -> Iterator[Entry]:
    fatbins = (body for section in sections for body in _fatbins(section))
    for number, rest in enumerate(fatbins):
        while rest:
            fields = _ENTRY.unpack_from(rest) if len(rest) >= _ENTRY.size else (0,) * 7
            kind, header, stored, compressed, architecture, flags, size = fields
            if header < _ENTRY.size or header + stored > len(rest) or compressed > stored:
                raise InputError(f"fatbin {number} is damaged: an entry's sizes do not fit in it")
            is_compressed = flags & (_LZ4 | _ZSTANDARD)
            payload = rest[header : header + (compressed if is_compressed else stored)]
            yield Entry(number, kind, architecture, flags, payload, size if is_compressed else stored)
            rest = rest[header + stored :]


def _fatbins(section: memoryview) -> Iterator[memoryview]:
    """The entries of each. Linkers put zeros between them."""
    offset = 0
    while (zeros := _PADDING.match(section, offset)) and (offset := zeros.end()) < len(section):
        if section[offset : offset + 4] != MAGIC:
            raise InputError(f"the fatbins are damaged: none starts at byte {offset:,} of their data")
        _, header, size = _HEADER.unpack(bytes(section[offset : offset + _HEADER.size]).ljust(_HEADER.size, b"\xff"))
        start = offset + max(header, _HEADER.size)
        if start + size > len(section):
            raise InputError("a fatbin reaches past the end of its data: is the file cut short?")
        yield section[start : (offset := start + size)]

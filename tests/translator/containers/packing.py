"""Writes fatbins, and the smallest ELF and PE files that hold them."""

import struct

import lz4.block
import zstandard

CODECS = {
    "plain": (0, bytes),
    "lz4": (0x2000, lambda data: lz4.block.compress(data, store_size=False)),
    "zstd": (0x8000, zstandard.compress),
}


def entry(text, target=80, codec="plain", kind=1, flags=0, header=80, size=None):
    data, (flag, pack) = text.encode() + b"\0", CODECS[codec]
    packed = pack(data)
    stored = packed + bytes(-len(packed) % 8)
    sizes = (len(packed), size or len(data)) if flag else (0, 0)
    fields = struct.pack(
        "<HHIQI8xI8xQ8xQ", kind, 0x101, header, len(stored), sizes[0], target, 17 | flag | flags, sizes[1]
    )
    return fields.ljust(header, b"\0") + stored


def fatbin(*entries):
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, sum(map(len, entries))) + b"".join(entries)


def elf(data, section=".nv_fatbin", machine=62):
    names = f"\0.shstrtab\0{section}\0".encode()
    header = struct.pack("<4s3B9x2HI3QI6H", b"\x7fELF", 2, 1, 1, 1, machine, 1, 0, 0, 64, 0, 64, 0, 0, 64, 3, 1)
    places = [(0, 0, 0, 0), (1, 3, 256, len(names)), (11, 1, 256 + len(names), len(data))]
    return header + b"".join(struct.pack("<2I16x2Q24x", *place) for place in places) + names + data


def pe(data, section=".nv_fatb"):
    data += bytes(-len(data) % 512)
    headers = struct.pack("<2s58xI4s2H12x2H", b"MZ", 64, b"PE", 0x8664, 1, 240, 0x2022)
    headers += struct.pack("<H30x2I16x2I176x", 0x20B, 4096, 512, 4096 + len(data), 512)
    headers += struct.pack("<8s4I12xI", section.encode(), len(data), 4096, len(data), 512, 0x40000040)
    return headers.ljust(512, b"\0") + data

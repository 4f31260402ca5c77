"""Tiles in shared memory, as layouts from a row and a byte within it to an offset."""

from translator.layouts.linear import Layout

_CHUNK_BITS, _LINE_BITS = 4, 7
#: Every swizzle repeats after this many bytes.
PATTERN_BYTES = 1024


def swizzle_layout(swizzle: int, size: int = PATTERN_BYTES) -> Layout:
    """From a plain offset to where it lies under a swizzle of `wgmma` and tensor copies: 32, 64 or 128 bytes, or 0.

    The swizzle XORs the number of a 16-byte chunk with the number of its 128-byte line, so that the same chunk of
    eight rows lies in different banks.
    """
    offsets = [1 << bit for bit in range(size.bit_length() - 1)]
    for chunk_bit in range(_CHUNK_BITS, swizzle.bit_length() - 1):
        line_bit = chunk_bit - _CHUNK_BITS + _LINE_BITS
        if line_bit < len(offsets):
            offsets[line_bit] |= 1 << chunk_bit
    return Layout({"offset": [{"offset": offset} for offset in offsets]})


def tile_layout(rows: int, row_bytes: int, swizzle: int = 0) -> Layout:
    """Rows that follow one another, under a swizzle. One that is narrower than the swizzle is padded to it."""
    pitch = max(row_bytes, swizzle)
    plain = Layout(
        {
            "byte": [{"offset": 1 << bit} for bit in range(row_bytes.bit_length() - 1)],
            "row": [{"offset": pitch << bit} for bit in range(rows.bit_length() - 1)],
        }
    )
    return swizzle_layout(swizzle, rows * pitch).after(plain)

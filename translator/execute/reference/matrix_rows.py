"""Between the rows of `ldmatrix` and `stmatrix` and the lanes' words: the manual's chapters 9.7.14.5.15 and 16.

Each lane gives the address of 16 bytes. Those of a matrix's rows come from lanes that follow one another.
"""

from functools import cache

import numpy as np

from translator.execute.lanes import Array
from translator.ptx.matrices import WARP_SIZE, fragment_registers, packed_bits
from translator.ptx.opcodes import Opcode

ROW_BYTES = 16


def rows_moved(op: Opcode) -> int:
    return 8 * fragment_registers(op, "R")[1]


@cache
def places_of_bytes(op: Opcode) -> tuple[Array, Array]:
    """For each word, lane and byte: the lane that gives its row, and its byte in that row once it is unpacked."""
    word, lane, byte = np.indices((fragment_registers(op, "R")[1], WARP_SIZE, 4))
    group, member = np.divmod(lane, 4)
    if "m16n16" in op:
        return 16 * (word // 2) + 4 * member + byte, group + 8 * (word % 2)
    if "m16n8" in op:
        return 8 * word + 2 * member + byte % 2, group + 8 * (byte // 2)
    if "trans" in op:
        return 8 * word + 2 * member + byte // 2, 2 * group + byte % 2
    return 8 * word + group, 4 * member + byte


@cache
def _order_of(op: Opcode) -> tuple[str, Array]:
    """The largest unit that stays whole, and for each in the words, its index among those of a warp's rows."""
    size = 4 if "trans" not in op else 2 if "b16" in op else 1
    row, column = places_of_bytes(op)
    return f"u{size}", (ROW_BYTES * row + column).ravel()[::size] // size


def words_from_rows(op: Opcode, rows: Array) -> list[Array]:
    """`rows` has the bytes of each lane's row, for one warp or several."""
    if bits := packed_bits(op):
        fields = np.unpackbits(rows[:, : 2 * bits], axis=1, bitorder="little").reshape(len(rows), ROW_BYTES, bits)
        rows = np.packbits(fields, axis=2, bitorder="little")[..., 0]
    (unit, order), warps = _order_of(op), len(rows) // WARP_SIZE
    words = rows.view(unit).reshape(warps, -1).take(order, 1).view(np.uint32)
    return list(words.reshape(warps, -1, WARP_SIZE).swapaxes(0, 1).reshape(-1, len(rows)))


def rows_from_words(op: Opcode, words: list[Array]) -> Array:
    """The lanes that give no row get zeros."""
    (unit, order), warps = _order_of(op), len(words[0]) // WARP_SIZE
    by_warp = np.array(words, np.uint32).reshape(-1, warps, WARP_SIZE).swapaxes(0, 1).reshape(warps, -1)
    rows = np.zeros((warps, WARP_SIZE * ROW_BYTES), np.uint8)
    rows.view(unit)[:, order] = by_warp.view(unit)
    return rows.reshape(-1, ROW_BYTES)

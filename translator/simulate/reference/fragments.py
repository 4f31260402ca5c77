"""Matrices from the lanes' registers and back, by the formulas of the manual's chapter 9.7.14.5."""

from functools import cache
from typing import NamedTuple

import numpy as np

from translator.ptx.matrices import Fragment, mma_form
from translator.ptx.opcodes import Opcode
from translator.simulate import floats
from translator.simulate.lanes import Array


class Placement(NamedTuple):
    """For each lane and each of its elements: which product it is of, its row and its column."""

    product: Array
    row: Array
    column: Array
    #: For each (product, row, column), the first of the lanes' elements that holds it.
    source: Array


@cache
def placement_of(fragment: Fragment) -> Placement:
    per_word = max(1, 32 // fragment.type.bits)
    lane, i = np.indices((32, fragment.registers * per_word))
    group, member, (m, n, k) = lane >> 2, lane % 4, fragment.shape
    product = 0 * lane
    if fragment.shape == (8, 8, 4) and fragment.type.bits < 64:
        product, upper = group % 4, 4 * (lane >= 16)
        if fragment.matrix != "c":
            own, along = (member + upper, i) if fragment.row_major == (fragment.matrix == "a") else (i + upper, member)
            row, column = (own, along) if fragment.matrix == "a" else (along, own)
        elif fragment.type.bits == 16:
            row, column = member + upper, i
        else:
            row, column = (lane & 1) + (i & 2) + upper, (i & 4) + (lane & 2) + (i & 1)
    elif fragment.matrix == "c":
        row, column = group + 8 * (i // 2 % (m // 8)), 2 * member + i % 2 + 8 * (i // 2 // (m // 8))
    else:
        # The f16 fragments of `wmma` have more registers than they need, and repeat.
        register, within, span = i // per_word, member * per_word + i % per_word, 4 * per_word
        if fragment.matrix == "a":
            row, column = group + 8 * (register % (m // 8)), (within + span * (register // (m // 8))) % k
        else:
            row, column = within + span * (register % (k // span)), (group + 8 * (register // (k // span))) % n
    source = np.zeros((product.max() + 1, row.max() + 1, column.max() + 1), int)
    source[product[:, ::-1], row[:, ::-1], column[:, ::-1]] = np.arange(lane.size).reshape(lane.shape)[:, ::-1]
    return Placement(product, row, column, source)


def elements_of(words: Array, fragment: Fragment) -> Array:
    """The values in a row of words for each lane."""
    type = fragment.type
    if not type.is_integer:
        return floats.decode(words.view(f"u{type.bytes}"), type.name)
    if type.bits >= 8:
        return words.view(f"{'i' if type.is_signed else 'u'}{type.bytes}").astype(np.float64)
    fields = (words[:, :, None].astype(np.int64) >> np.arange(0, 32, type.bits) & (1 << type.bits) - 1).reshape(32, -1)
    return (fields - (fields >> type.bits - 1 << type.bits) * type.is_signed).astype(np.float64)


def matrix_of(words: Array, fragment: Fragment) -> Array:
    return elements_of(words, fragment).ravel()[placement_of(fragment).source]


def words_of(matrix: Array, fragment: Fragment) -> list[Array]:
    """Rounds an accumulator to its type."""
    place, type = placement_of(fragment), fragment.type
    values = matrix[place.product, place.row, place.column]
    bits = values.astype(np.int64).astype(np.uint32) if type.is_integer else floats.encode(values, type.name)
    return list(bits.view(f"u{fragment.word.bytes}").T.copy())


class Product(NamedTuple):
    """An MMA's operands, and its result before it is rounded."""

    a: Array
    b: Array
    c: Array
    d: Array


def multiply(op: Opcode, a_words: list[Array], b_words: list[Array], c_words: list[Array]) -> Product:
    """The manual leaves the order and the precision of the sum open. This sums in f64, and rounds once."""
    form = mma_form(op)
    a, b, c = (matrix_of(np.stack(x, 1), f) for x, f in zip((a_words, b_words, c_words), form[1:], strict=True))
    if form.a.type.bits == 64:
        d = c
        for k in range(form.shape.k):
            x, y = np.broadcast_arrays(a[:, :, k, None], b[:, None, k, :])
            d = floats.multiply_add(x, y, d, "f64", "rn")
    else:
        d = c + (a @ (1 - b) + (1 - a) @ b if "xor" in op else a @ b)
    if form.d.type.is_integer:
        d = np.clip(d, -(2**31), 2**31 - 1) if "satfinite" in op else (d + 2**31) % 2**32 - 2**31
    return Product(a, b, c, d)

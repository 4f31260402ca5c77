"""The layouts of matrices in a warp's registers, and NVIDIA's among them.

In these, each bit of the lane, the register and the element within a word is one bit of the row or the column, so they
are written by naming that bit. NVIDIA's A of m16n8k16 has `lane="k1 k2 m0 m1 m2", element="k0", register="m3 k3"`.
Lane 6 is 00110, so it has k2 = m0 = 1. Register 2 has k3 = 1, and its upper half has k0 = 1. That half is therefore the
element in row m = 1 and column k = 1 + 4 + 8.

A bit of None selects nothing: the lanes, or registers, that differ only there hold the same elements.
"""

from dataclasses import dataclass
from functools import cache, lru_cache
from typing import TypeAlias

from translator.layouts.linear import Layout
from translator.ptx.matrices import Fragment
from translator.ptx.types import Type

Bits: TypeAlias = tuple[str | None, ...]

#: The edge of a WMMA's tile.
TILE = 16


@dataclass(frozen=True)
class FragmentLayout(Layout):
    """Each field names the bits of one index, from the lowest. There are as many lane bits as the hardware needs."""

    lane: Bits
    #: The parts of a 32-bit word.
    element: Bits = ()
    register: Bits = ()

    def __post_init__(self) -> None:
        indices = {"lane": self.lane, "element": self.element, "register": self.register}
        bases = {index: [{bit[0]: 1 << int(bit[1:])} if bit else {} for bit in bits] for index, bits in indices.items()}
        object.__setattr__(self, "bases", bases)

    @property
    def words(self) -> int:
        return 1 << len(self.register)

    def packs_neighbours(self, axis: str) -> bool:
        """Whether the elements of each word follow each other along this axis."""
        return self.element == axis_bits(axis, 1 << len(self.element))

    def stacked(self, bit: str) -> "FragmentLayout":
        """Two fragments, one after the other; `bit` says which."""
        return FragmentLayout(self.lane, self.element, (*self.register, bit))

    def opened(self) -> "FragmentLayout":
        """With the top bit of the element as the lowest of the register, as when each element is widened."""
        return FragmentLayout(self.lane, self.element[:-1], (self.element[-1], *self.register))


def named(text: str) -> Bits:
    return tuple(None if name == "-" else name for name in text.split())


@cache
def axis_bits(axis: str, size: int) -> Bits:
    return tuple(f"{axis}{bit}" for bit in range(size.bit_length() - 1))


def packing_bits(type: Type) -> int:
    """The bits that number the elements of this type within a word."""
    return max(0, (32 // type.bits).bit_length() - 1)


@cache
def nvidia_layout(fragment: Fragment) -> FragmentLayout:
    """The manual's chapter 9.7.14.5. That of `wmma` is unspecified, and we give it the same pattern.

    A word of a sparse A stands for twice as many columns as it holds.
    """
    m, n, k = (axis_bits(axis, size) for axis, size in zip("mnk", fragment.shape, strict=True))
    if fragment.is_four_products:
        return _four_products_layout(fragment)
    packed = packing_bits(fragment.type) + fragment.is_sparse
    if fragment.matrix == "c":
        return FragmentLayout(n[1:3] + m[:3], n[:packed], n[packed:1] + m[3:] + n[3:])
    outer = m if fragment.matrix == "a" else n
    register = outer[3:] + k[packed + 2 :] if fragment.matrix == "a" else k[packed + 2 :] + outer[3:]
    repeats = (None,) * (fragment.registers.bit_length() - 1 - len(register))
    return FragmentLayout(k[packed : packed + 2] + outer[:3], k[:packed], register + repeats)


def dense_layout(fragment: Fragment) -> FragmentLayout:
    """`nvidia_layout`, once a sparse A is expanded."""
    return nvidia_layout(fragment).opened() if fragment.is_sparse else nvidia_layout(fragment)


def _four_products_layout(fragment: Fragment) -> FragmentLayout:
    """q0 and q1 say which of the four products an element belongs to."""
    key = fragment.matrix, fragment.type.name if fragment.matrix == "c" else "row" if fragment.row_major else "col"
    return FragmentLayout(*map(named, _FOUR_PRODUCTS[key]))


_FOUR_PRODUCTS = {
    ("a", "row"): ("m0 m1 q0 q1 m2", "k0", "k1"),
    ("a", "col"): ("k0 k1 q0 q1 m2", "m0", "m1"),
    ("b", "row"): ("k0 k1 q0 q1 n2", "n0", "n1"),
    ("b", "col"): ("n0 n1 q0 q1 n2", "k0", "k1"),
    ("c", "f16"): ("m0 m1 q0 q1 m2", "n0", "n1 n2"),
    ("c", "f32"): ("m0 n1 q0 q1 m2", "", "n0 m1 n2"),
}


def whole_rows_layout(fragment: Fragment, result: FragmentLayout) -> FragmentLayout:
    """A or B as the emulation wants it: each lane has every k of the rows or columns that its results need."""
    other = "n" if fragment.matrix == "a" else "m"
    k, packed = axis_bits("k", fragment.shape.k), packing_bits(fragment.type)
    lane = tuple(None if bit is None or bit[0] == other else bit for bit in result.lane)
    needed = tuple(bit for bit in result.element + result.register if bit and bit[0] != other)
    return FragmentLayout(lane, k[:packed], k[packed:] + needed)


@lru_cache(maxsize=1024)
def conversion(source: FragmentLayout, target: FragmentLayout) -> Layout:
    """From a lane, a register and an element of `target` to those of `source` that hold the same part of the matrix."""
    return source.inverse.after(target)

"""The types of tiles. A tile is a matrix that a whole warp holds, and its layout is a part of its type."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from translator.layouts.fragments import FragmentLayout
from translator.ptx.types import Type


class NamedLayout(NamedTuple):
    """Where a tile's elements lie among the lanes and their words, under the name that listings give it."""

    name: str
    bits: FragmentLayout

    def __str__(self) -> str:
        indices = {"lane": self.bits.lane, "element": self.bits.element, "register": self.bits.register}
        spelled = (f"{index} {' '.join(bit or '-' for bit in bits)}" for index, bits in indices.items() if bits)
        return ", ".join(spelled)


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class TileType(Type):
    """Each lane holds `count` of `item`, and `layout` says which."""

    item: Type
    layout: NamedLayout
    #: A matrix instruction takes it, so it is one vector. Otherwise each item is lowered by itself.
    is_vector: bool

    @property
    def element(self) -> Type:
        return self.item


@cache
def tile_type(item: Type, count: int, layout: NamedLayout, is_vector: bool = True) -> TileType:
    """There is one object for each, as for all types."""
    name = f"{item.name}x{count}"
    return TileType(name, item.kind, item.bits, count, item=item, layout=layout, is_vector=is_vector)

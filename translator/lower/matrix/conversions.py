"""Lowers what moves a tile's elements between lanes. All the moves follow from the layouts in the types."""

from collections.abc import Sequence
from functools import partial

from translator.ir.tiles import TileType
from translator.layouts.fragments import conversion
from translator.llvm.types import FLOAT, HALF, I32, I64, IrType, integer, llvm_type
from translator.llvm.values import Value
from translator.lower.emitter import Emitter
from translator.lower.matrix.shuffling import gather_elements, move
from translator.mma.instructions import Butterfly, ConvertLayout
from translator.ptx.types import F32, Type


def convert_layout(ir: Emitter, step: ConvertLayout, given: Sequence[Value]) -> list[Value]:
    """Takes a value for each word or tile of its source, and gives one for each of its result."""
    source, target = step.layouts
    name = f"{source.name}.to.{target.name}.{step.kind.name}"
    whole = ir.outlined(name, partial(_converted, step), *given)
    type = llvm_type(step.signature.results[0].type)
    if not isinstance(step.signature.results[0].type, TileType) or not type.length:
        return [ir.reinterpret(word, type) for word in ir.elements(whole)]
    if whole.type is type:
        return [whole]
    firsts = range(0, whole.type.length, type.length)
    return [ir.shuffle(whole, whole, range(first, first + type.length)) for first in firsts]


def _converted(step: ConvertLayout, ir: Emitter, *given: Value) -> Value:
    source, target = (layout.bits for layout in step.layouts)
    source_type, target_type = step.signature.sources[0].type, step.signature.results[0].type
    word = I64 if step.kind.word.bits > 32 else I32
    # A wide shadow is rounded to f16 as other code reads it, but not on its way to another.
    stays_wide = _is_wide(source_type) and _is_wide(target_type)
    if stays_wide:
        source, target = source.opened(), target.opened()
    elif _is_wide(source_type):
        given = tuple(ir.cast("fptrunc", value, value.type.with_element(HALF)) for value in given)
    words = [each for value in given for each in _words_of(ir, value, word)]
    moved = ir.vector((gather_elements if step.moves_elements else move)(ir, words, source, target))
    if not isinstance(target_type, TileType):
        return moved
    widens = _is_wide(target_type) and not stays_wide
    element = HALF if widens else llvm_type(target_type.item)
    whole = ir.bitcast(moved, element.times(moved.bits // element.bits))
    return ir.cast("fpext", whole, whole.type.with_element(FLOAT)) if widens else whole


def _is_wide(type: Type) -> bool:
    return isinstance(type, TileType) and type.item is F32 and bool(type.layout.bits.element)


def _words_of(ir: Emitter, value: Value, word: IrType) -> list[Value]:
    if value.bits <= word.bits:
        return [ir.reinterpret(value, word)]
    return ir.elements(ir.bitcast(value, integer(word.bits).times(value.bits // word.bits)))


def butterfly(ir: Emitter, step: Butterfly, mirror: Sequence[Value]) -> list[Value]:
    """A bit of NVIDIA's lane is a bit of our lane too, or else it picks one of the mirror's words."""
    flipped = conversion(step.kind.type.layout.bits, step.kind.nvidia.bits)(lane=step.mask)
    words = [mirror[index ^ flipped["register"]] for index in range(len(mirror))]
    return [ir.lanes.from_opposite(word, flipped["lane"]) for word in words] if flipped["lane"] else words

"""The instructions that a plan puts in place of its sites. A shadow is one value, of a vector type."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from translator.errors import Position
from translator.mma.layouts import shadow_type
from translator.mma.plan import Decision, Direction
from translator.ptx.matrices import Fragment, mma_form
from translator.ptx.opcodes import decode_opcode
from translator.ptx.program import Instruction, Operand, Register, Signature, Slot, items_of

_CONVERT = decode_opcode("convert")


@dataclass(eq=False, slots=True, kw_only=True)
class Convert(Instruction):
    """Moves an accumulator's words `in` to a shadow, or a shadow `out` to the words."""

    direction: Direction
    fragment: Fragment
    sites: tuple[int, ...]
    #: The words are the same in every lane, so nothing moves between lanes.
    is_free: bool = False
    #: The shadow that it serves, or None for a site's own conversion.
    cause: Decision | None = None

    def serving(self, cause: Decision) -> "Convert":
        return replace(self, cause=cause)


@dataclass(eq=False, slots=True, kw_only=True)
class Multiply(Instruction):
    """The WMMAs of one site or a pair. Sources: the words of A, of B, and the shadows of C. Results: those of D.

    A pair has the words of its `shared` operand once, and those of the other one after the other.
    A sparse form's metadata and selector come last.
    """

    sites: tuple[int, ...]
    shared: str | None


def new_shadow(words: Operand, fragment: Fragment, wide: bool) -> Register:
    name = next((word.name for word in items_of(words) if isinstance(word, Register)), "constant")
    return Register(f"{name}.w", shadow_type(fragment, wide))


def convert_in(
    position: Position, fragment: Fragment, words: Operand, shadow: Register, sites: tuple[int, ...], free: bool = False
) -> Convert:
    signature = Signature((Slot(shadow.type),), (Slot(fragment.word),))
    return Convert(
        position, _CONVERT, (shadow,), (words,), signature, direction="in", fragment=fragment, sites=sites, is_free=free
    )


def convert_out(
    position: Position, fragment: Fragment, shadow: Register, words: Operand, sites: tuple[int, ...]
) -> Convert:
    signature = Signature((Slot(fragment.word),), (Slot(shadow.type),))
    return Convert(position, _CONVERT, (words,), (shadow,), signature, direction="out", fragment=fragment, sites=sites)


def multiply(
    group: Sequence[Instruction],
    sites: tuple[int, ...],
    shared: str | None,
    c: Sequence[Register],
    d: Sequence[Register],
) -> Multiply:
    first = group[0]
    form = mma_form(first.opcode)
    a, b = (
        tuple(word for mma in (group[:1] if name == shared else group) for word in items_of(mma.sources[index]))
        for index, name in enumerate("ab")
    )
    slots = Slot(form.a.word), Slot(form.b.word), Slot(c[0].type), *first.signature.sources[3:]
    signature, sources = Signature(tuple(Slot(x.type) for x in d), slots), (a, b, tuple(c), *first.sources[3:])
    return Multiply(first.position, first.opcode, tuple(d), sources, signature, sites=sites, shared=shared)

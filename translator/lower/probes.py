"""Probes: comments in the assembly that name the registers holding an accumulator, for `verify` to read.

They constrain LLVM a little, so only a build that is made for the purpose has them.
"""

from dataclasses import dataclass

from translator.lower.builder import Builder
from translator.lower.values import Value, vector_type
from translator.ptx.matrices import Fragment
from translator.ptx.types import Type


@dataclass(frozen=True)
class Probe:
    """A site's result, as words or as a shadow; or a conversion, with both: its words, then its shadow."""

    line: int
    sites: tuple[int, ...]
    fragment: Fragment
    has_words: bool
    shadow: Type | None
    #: Which of its site's parts a result is of.
    part: int = 0

    @property
    def is_conversion(self) -> bool:
        return self.has_words and self.shadow is not None


def emit_probe(ir: Builder, number: int, words: list[Value] | None, shadow: Value | None) -> None:
    values = [ir.vector(words)] if words else []
    values += [shadow] if shadow else []
    registers = [ir.bitcast(value, vector_type("i32", value.bits // 32)) for value in values]
    operands = ", ".join(f"${index}" for index in range(len(registers)))
    ir.call(f'asm sideeffect "; probe {number}, {operands}", "{",".join("v" * len(registers))}"', "void", *registers)

"""Reads the arguments of a C++ kernel from its name, as the Itanium ABI mangles it.

Not a demangler's job: that writes each substitution out, so 250 characters can take it gigabytes. Here they are shared.
"""

import re
from contextlib import suppress
from dataclasses import dataclass

_CODES = """
v=void w=wchar b=bool c=char a=int8 h=uint8 s=int16 t=uint16 i=int j=uint l=long m=ulong x=int64 y=uint64 n=int128
o=uint128 f=float d=double e=float80 g=float128 z=... Dh=half DF16_=half DF16b=bf16 Dn=nullptr Sa=allocator Sb=string
Ss=string
"""
_BUILT_IN = dict(entry.split("=") for entry in _CODES.split())
_A_BUILT_IN = "|".join(_BUILT_IN)
_TRUTH = {("bool", "0"): "false", ("bool", "1"): "true"}


@dataclass(frozen=True, eq=False)
class Term:
    """A type without its namespaces, or a value."""

    label: str
    arguments: tuple["Term", ...] = ()


def arguments_of(mangled: str) -> tuple[list[Term], list[Term]]:
    """The template's and the function's, up to the first that is not understood, such as an expression."""
    reader, parameters = _Reader(mangled), []
    with suppress(ValueError, IndexError, RecursionError):
        reader.expect("_Z")
        reader.name(is_type=False)
        while not reader.take("$"):
            parameters.append(reader.type())
    return reader.outermost, parameters


class _Reader:
    """A recursive descent through one mangled name, which keeps what later substitutions may refer to."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._offset = 0
        self._depth = 0
        self._substitutes: list[Term] = []
        self.outermost: list[Term] = []

    def take(self, pattern: str) -> re.Match[str] | None:
        if found := re.compile(pattern).match(self._text, self._offset):
            self._offset = found.end()
        return found

    def expect(self, pattern: str) -> str:
        if found := self.take(pattern):
            return found[0]
        raise ValueError(pattern)

    def type(self) -> Term:
        if found := self.take(_A_BUILT_IN):
            return Term(_BUILT_IN[found[0]])
        self._depth += 1
        if found := self.take(r"[PRO]|[rVK]+|Dp|A\d*_"):
            inner = self.type()
            term = self._remembered(Term(f"{inner.label}*", inner.arguments) if found[0] == "P" else inner)
        elif self.take("F"):
            term = self._remembered(Term("function", self._types()))
        elif found := self.take(r"T\d*_"):
            term = self._remembered(Term(found[0]))
        else:
            term = self.name(is_type=True)
        self._depth -= 1
        return term

    def name(self, is_type: bool) -> Term:
        """Each prefix of a name can be referred to later, and of a type the whole too."""
        if self.take("Z"):
            function = self.name(is_type=False)
            self._types()
            local = self.name(is_type=False)
            self.take(r"_\d|__\d+_")
            whole = Term(function.label, (*function.arguments, local))
            return self._remembered(whole) if is_type else whole
        is_nested, is_new = bool(self.take("N[rVK]*")), False
        self.take("St")
        if found := self.take(r"S([0-9A-Z]*)_"):
            term = self._substitutes[int(found[1], 36) + 1 if found[1] else 0]
        else:
            term, is_new = self._component(Term("")), True
        while not self.take("E") if is_nested else self._text.startswith("I", self._offset):
            if is_new:
                self._remembered(term)
            term, is_new = self._specialised(term) if self.take("I") else self._component(term), True
            if not is_nested:
                break
        return self._remembered(term) if is_type and is_new else term

    def _component(self, outer: Term) -> Term:
        if found := self.take(r"L?(\d{1,4})"):
            start, self._offset = self._offset, self._offset + int(found[1])
            return Term(self._text[start : self._offset], outer.arguments)
        if self.take("Ul"):
            self._types()
            number = Term(self.expect(r"\d*_")[:-1] or "first")
            return Term("lambda", (*outer.arguments, number))
        return Term(self.expect(r"cl|Ut\d*_"), outer.arguments)

    def _specialised(self, template: Term) -> Term:
        arguments = self.outermost if self._depth == 0 else []
        self._read_arguments(arguments)
        return Term(template.label, (*template.arguments, *arguments))

    def _read_arguments(self, arguments: list[Term]) -> None:
        while not self.take("E"):
            if self.take("J"):
                self._read_arguments(arguments)
            elif self.take("L"):
                type, value = self.type(), self.expect(r"n?[0-9a-f]*E")[:-1].replace("n", "-")
                arguments.append(Term(_TRUTH.get((type.label, value), value)))
            else:
                arguments.append(self.type())

    def _types(self) -> tuple[Term, ...]:
        types = []
        while not self.take("E"):
            types.append(self.type())
        return tuple(types)

    def _remembered(self, term: Term) -> Term:
        self._substitutes.append(term)
        return term

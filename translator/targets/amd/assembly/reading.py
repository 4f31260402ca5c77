"""Makes another compiler's assembly, or a person's, as plain as LLVM's own, which is all that the rest can read.

The result has one statement on a line, and none that an assembler would pass over. Whatever would change the code in
a way that we do not follow is refused, with its line. Where lines are added, `# N` says that the next one was line
N of the file, as a C preprocessor does.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from translator.errors import InputError, Position
from translator.targets.amd.assembly.counters import limits_awaited
from translator.targets.amd.assembly.dataflow import access_of
from translator.targets.amd.assembly.isa import Trait, facts_of
from translator.targets.amd.assembly.syntax import parse_instruction, tidied

MOST_REPEATED_LINES = 1_000_000
_EXPAND = "`llvm-mc -triple amdgcn-amd-amdhsa -mcpu GPU FILE` prints the assembly written out"
_NOT_EXPANDED = re.compile(r"\.(?:macro|irpc?|include|if\w+|elseif)")

_LEXEME = re.compile(r'"(?:[^"\\\n]|\\.)*"|(?:;|//|^[ \t]*#).*|(?P<block>/\*(?s:.*?)(?:(?P<end>\*/)|\Z))', re.MULTILINE)
_PREPROCESSOR = re.compile(r"\s*#\s*(?:define|undef|include|if|ifdef|ifndef|elif|else|endif)\b")
_LABEL = re.compile(r'\s*("[^"]*"|[\w.$]+)\s*:(?!:)')
_ASSIGNMENT = re.compile(r"(?:\.(?:set|equ)\s+([^\s,]+)\s*,|([\w.$]+)\s*=(?!=))", re.IGNORECASE)
_NUMBER = r"-?(?:0x[0-9a-fA-F]{1,16}|[1-9]\d{0,19}|0)"
_REGISTER = re.compile(r"(?<![\w.$@])([avs]|ttmp)(?:(\d+)(?![\w$@])|\[([^\]]*)\]?)")
_REGISTERS = {"v": 256, "a": 256, "s": 106, "ttmp": 16}
_ANY_NUMBER = re.compile(r"(?<![\w.$\"])\d[\w.]*")
_PLAIN_NUMBER = re.compile(rf"{_NUMBER}|\d+\.\d+")
_MODIFIERS = {
    **dict.fromkeys(("offset", "offset0", "offset1"), r"-?(?:\d{1,7}|0x[0-9a-fA-F]{1,6})|swizzle.*"),
    **dict.fromkeys(("op_sel", "op_sel_hi", "neg_lo", "neg_hi"), r"\[[01](?:,[01]){0,3}\]"),
    "mul": "[124]",
    "div": "[12]",
    "quad_perm": r"\[[0-3](?:,[0-3]){3}\]",
    "dpp8": r"\[[0-7](?:,[0-7]){7}\]",
}
_WORD = re.compile(r"[\w.$]+")

#: These leave the code and the data as they are.
_HARMLESS = re.compile(
    r"\.(?:globa?l|protected|hidden|weak|local|type|size|(?:p2|b)?alignl?|loc|file|ident|cfi_\w+|addrsig\w*"
    r"|amdgcn_target|amdhsa_\w+|end_amdhsa_kernel|amdgpu_lds|no_dead_strip)"
)
_DATA = re.compile(r"\.(?:[248]?byte|short|long|quad|word|int|float|double|[us]leb128|asci[iz]|string|zero|fill|space)")
#: The forms of data that the executor loads.
_PLAIN_DATA = re.compile(
    rf'\.(?:byte|short|long|quad) (?:{_NUMBER}|[("A-Za-z_.$][^\s,]*)|\.asci[iz] ".*|\.zero \d{{1,9}}(?:, \d{{1,3}})?'
)
_COMMON = re.compile(r"\.comm [^,]+, \d{1,9}(?:, \d+)?")


class _Line(NamedTuple):
    #: In the file.
    number: int
    text: str

    @property
    def directive(self) -> str:
        words = self.text.split(None, 1)
        return tidied(words[0]).lower() if words and words[0].startswith(".") else ""

    def refusal(self, why: str) -> InputError:
        return InputError(why, Position(self.number, len(self.text) - len(self.text.lstrip()) + 1))

    def plain_number(self) -> int:
        """The operand of `.if` or `.rept`."""
        operand = tidied(self.text).partition(" ")[2]
        if not re.fullmatch(_NUMBER, operand):
            raise self.refusal(f"{self.directive} is read only with a plain number; {_EXPAND}")
        return int(operand, 0)


def plain_assembly(text: str) -> str:
    lines = _expanded(_statements(text))
    assignments = {line: found[1] or found[2] for line in lines if (found := _ASSIGNMENT.match(line.text.lstrip()))}
    lines = [line for line in lines if line not in assignments]
    _Checker(lines, set(assignments.values())).check()
    plain, next_number = [], 1
    for number, line in lines:
        if number > next_number:
            plain += [""] * (number - next_number)
        elif number < next_number:
            plain.append(f"# {number}")
        plain.append(line)
        next_number = number + 1
    return "\n".join(plain) + "\n"


def _statements(text: str) -> Iterator[_Line]:
    """Comments that end with their line stay, since LLVM says useful things in them."""
    number, in_metadata = 1, False
    for line in _LEXEME.sub(_without_block_comment, text).removesuffix("\n").split("\n"):
        whole = _Line(number, line.replace("\0", ""))
        number += 1 + line.count("\0")
        in_metadata = whole.directive == ".amdgpu_metadata" or (
            in_metadata and whole.directive != ".end_amdgpu_metadata"
        )
        if _PREPROCESSOR.match(whole.text):
            raise whole.refusal("this is for the C preprocessor; `clang -E` prints the assembly without it")
        rest = "" if whole.text.lstrip().startswith("#") else whole.text
        while not in_metadata and (label := _LABEL.match(rest)):
            rest = rest[label.end() :]
            has_more = bool(tidied(rest))
            yield _Line(whole.number, f"{label[1]}:{'' if has_more else rest}")
            if not has_more:
                break
        else:
            yield _Line(whole.number, rest)


def _without_block_comment(lexeme: re.Match[str]) -> str:
    """A statement goes on after a comment of several lines. A NUL, which no text has, stands for each of their ends."""
    if not lexeme["block"]:
        return lexeme[0]
    if not lexeme["end"]:
        raise _Line(lexeme.string.count("\n", 0, lexeme.start()) + 1, "").refusal("this comment has no end")
    return " " + "\0" * lexeme[0].count("\n")


class _Block(NamedTuple):
    """An `.if` or a `.rept` that is still open."""

    start: _Line
    #: Where its lines begin among those that are kept, and how often they count.
    first: int
    times: int
    is_in_else: bool = False


def _expanded(lines: Iterable[_Line]) -> list[_Line]:
    kept: list[_Line] = []
    blocks: list[_Block] = []
    skipping = repeated = 0
    for line in lines:
        directive = line.directive
        if _NOT_EXPANDED.fullmatch(directive) and (not skipping or directive == ".elseif"):
            raise line.refusal(f"{directive} is not read; {_EXPAND}")
        if directive.startswith((".if", ".rept", ".irp")):
            count = 0 if skipping else line.plain_number()
            blocks.append(_Block(line, len(kept), max(0, count) if directive == ".rept" else int(count != 0)))
            skipping += not blocks[-1].times
        elif directive in (".else", ".endif", ".endr"):
            opening = ".rept" if directive == ".endr" else ".if"
            is_open = blocks and blocks[-1].start.directive.startswith(".if") == (opening == ".if")
            if not is_open or (directive == ".else" and blocks[-1].is_in_else):
                raise line.refusal(f"this {directive} belongs to no {opening}")
            block = blocks.pop()
            skipping -= not block.times
            if directive == ".else":
                blocks.append(_Block(block.start, len(kept), int(not skipping and not block.times), is_in_else=True))
                skipping += not blocks[-1].times
            elif block.times > 1 and (body := kept[block.first :]):
                repeated += max(len(body), line.number - block.start.number) * (block.times - 1)
                if repeated > MOST_REPEATED_LINES:
                    raise block.start.refusal(f"the repetitions make more than {MOST_REPEATED_LINES:,} lines")
                kept += body * (block.times - 1)
        elif not skipping:
            kept.append(line)
    if blocks:
        raise blocks[-1].start.refusal(f"this {blocks[-1].start.directive} has no end")
    return kept


class _Checker:
    """Refuses each statement that the executor or a listing would misread."""

    def __init__(self, lines: list[_Line], symbols: set[str]) -> None:
        self._lines, self._symbols = lines, symbols
        self._section = ".text"
        #: Whether the code before may run on into what comes next.
        self._is_reached = False
        self._labels: set[str] = set()
        self._branches: list[tuple[_Line, str]] = []

    def check(self) -> None:
        for line in self._lines:
            text = tidied(line.text)
            if self._section == ".amdgpu_metadata":
                self._section = ".text" if line.directive == ".end_amdgpu_metadata" else self._section
            elif label := _LABEL.match(line.text):
                self._label(line, label[1].strip('"'))
            elif not text:
                continue
            elif line.directive:
                self._directive(line, text)
            else:
                self._instruction(line, text)
        for line, target in self._branches:
            if target not in self._labels:
                raise line.refusal(f"the branch is to {target or 'nowhere'}, which is not a label of the code")

    def _label(self, line: _Line, name: str) -> None:
        if name in self._labels:
            raise line.refusal(f"the label {name} is defined twice")
        if self._section.startswith(".text"):
            self._labels.add(name)
            self._is_reached = not name.startswith(".Lfunc_end")

    def _directive(self, line: _Line, text: str) -> None:
        directive = line.directive
        if not text.startswith(directive):
            raise line.refusal(f"write {directive} in lower case")
        if directive in (".text", ".data", ".bss", ".amdgpu_metadata"):
            self._section = directive
        elif directive == ".section":
            self._section = text.partition(" ")[2].partition(",")[0].strip('"')
        elif _DATA.fullmatch(directive):
            if self._section.startswith(".text") and self._is_reached:
                raise line.refusal(f"{directive} puts bytes among the instructions, and those are read only as text")
            if self._section.startswith((".data", ".bss", ".rodata")) and not _PLAIN_DATA.fullmatch(text):
                forms = ".byte, .short, .long or .quad with one value, .ascii, .asciz and .zero"
                raise line.refusal(f"data is read only as {forms}")
        elif not _HARMLESS.fullmatch(directive) and not _COMMON.fullmatch(text):
            raise line.refusal(f"the directive {directive} is not read")

    def _instruction(self, line: _Line, text: str) -> None:
        name, _, operands = text.partition(" ")
        if not re.fullmatch(r"[a-z]\w*", name) or not name.islower():
            raise line.refusal("this is no instruction in lower case, label or directive")
        if not self._section.startswith(".text"):
            raise line.refusal(f"this instruction is in the section {self._section}, and code is read only from .text")
        if named := self._symbols.intersection(_WORD.findall(operands)):
            raise line.refusal(f"{min(named)} is a symbol, and operands that have one are not read; {_EXPAND}")
        for register in _REGISTER.finditer(operands):
            if why := _fault_of(register):
                raise line.refusal(why)
        for number in _ANY_NUMBER.findall(operands):
            if not _PLAIN_NUMBER.fullmatch(number):
                raise line.refusal(f"{number} is not read: write it in decimal or in hexadecimal, within 64 bits")
        instruction = parse_instruction(text)
        for modifier, value in instruction.modifiers.items():
            if modifier in _MODIFIERS and not re.fullmatch(_MODIFIERS[modifier], value):
                raise line.refusal(f"{modifier} cannot be {value}")
        if name == "s_nop" and not re.fullmatch(r"\d{1,2}|0x[0-9a-fA-F]{1,2}", operands):
            raise line.refusal("s_nop takes a small number")
        try:
            access_of(text), limits_awaited(instruction, version=11)  # Any version finds the same faults.
        except (ValueError, LookupError):
            raise line.refusal(f"the operands of this {name} cannot be read") from None
        traits = facts_of(name).traits
        if traits & {Trait.JUMPS, Trait.MAY_JUMP}:
            self._branches.append((line, operands))
        stops = traits & {Trait.JUMPS, Trait.JUMPS_INDIRECTLY, Trait.ENDS, Trait.TRAPS}
        self._is_reached = not stops


def _fault_of(register: re.Match[str]) -> str | None:
    file, one, several = register.groups()
    ends = re.fullmatch(r"(\d+):(\d+)", f"{one}:{one}" if one else several)
    if not ends or not (one or register[0].endswith("]")):
        return f"{register[0]} is not read: write one register as {file}4, and several as {file}[4:7]"
    if max(map(len, ends.groups())) > 3 or int(ends[2]) >= _REGISTERS[file]:
        return f"there is no register {register[0]}: the last is {file}{_REGISTERS[file] - 1}"
    return f"{register[0]} ends before it starts" if int(ends[1]) > int(ends[2]) else None

"""Reads LLVM's assembly: its instructions, its data, and what it says of a kernel."""

import codecs
import re
from dataclasses import dataclass, field

from translator.targets.amd.assembly.metadata import gpu_of, kernels_of
from translator.targets.amd.assembly.syntax import tidied

_SIZES = {".byte": 1, ".short": 2, ".long": 4, ".quad": 8}
_LABEL = re.compile(r'\s*"?([^\s":;/]+)"?:')
_FORMAT = re.compile(r'^  - "0:0:([0-9a-f]+),(.*)"$', re.MULTILINE)


@dataclass
class Data:
    is_writable: bool
    contents: bytearray = field(default_factory=bytearray)
    size: int = 0
    #: Sums and differences of symbols and numbers, by the bytes that they fill.
    addresses: dict[range, str] = field(default_factory=dict)


class Assembly:
    def __init__(self, text: str, kernel: str | None = None) -> None:
        """By default it is to run its first kernel."""
        kernels, self.gpu = kernels_of(text), gpu_of(text) or ""
        self.kernel = kernel or next(iter(kernels))
        self.settings, self.parameters = kernels[self.kernel]
        #: 9, 11 or 12.
        self.version, self.wave_size = int(self.gpu[3:-2]), self.settings["wavefront_size"]
        #: The formats of `printf`, by their keys.
        self.formats = {
            int(key, 16): _unescaped(spelt) for key, spelt in _FORMAT.findall(text.partition("amdhsa.printf:")[2])
        }
        #: The text of each instruction, and the row of the listing that it is on.
        self.code: list[str] = []
        self.rows: list[int] = []
        self.labels: dict[str, int] = {}
        self.data: dict[str, Data] = {}
        section, data = ".text", None
        for row, line in enumerate(text.split("\n")):
            directive, rest, *_ = *line.split(None, 1), "", ""
            directive = directive.partition(";")[0].partition("//")[0]
            if directive in (".text", ".data", ".bss", ".section", ".amdgpu_metadata"):
                section = tidied(rest).partition(",")[0].strip('"') if directive == ".section" else directive
                data = None
                # A function that always traps is cold, and has a section of its own.
                section = ".text" if section.startswith(".text.") else section
            elif directive == ".end_amdgpu_metadata":
                section = ".text"
            elif directive == ".comm":
                name, size, *_ = tidied(rest).split(",")
                self.data[name] = Data(is_writable=True, size=int(size))
            elif label := _LABEL.match(line):
                if section == ".text":
                    self.labels[label[1]] = len(self.code)
                elif section.startswith((".data", ".bss", ".rodata")):
                    data = self.data[label[1]] = Data(section in (".data", ".bss"))
            elif section == ".text" and (directive[:1].isalpha() or line.startswith("\t; probe ")):
                self.code.append(tidied(line.lstrip("\t; ")))
                self.rows.append(row)
            elif data:
                _add_data(data, directive, rest)


def _unescaped(text: str) -> bytes:
    """LLVM's escapes are C's, and so Python's."""
    return codecs.decode(text, "unicode_escape").encode("latin-1")


def _add_data(data: Data, directive: str, rest: str) -> None:
    if directive in (".ascii", ".asciz"):
        added = _unescaped(rest[1 : rest.rindex('"')]) + (b"\0" if directive == ".asciz" else b"")
    elif directive == ".zero":
        count, fill = map(int, [*tidied(rest).split(","), "0"][:2])
        data.size += 0 if fill else count
        added = bytes([fill]) * (count if fill else 0)
    elif directive in _SIZES:
        value = tidied(rest)
        if not re.match(r"-?\d", value):
            data.addresses[range(data.size, data.size + _SIZES[directive])], value = value, "0"
        added = (int(value, 0) % 256 ** _SIZES[directive]).to_bytes(_SIZES[directive], "little")
    else:
        return
    if added:
        data.contents += bytes(data.size - len(data.contents)) + added
        data.size = len(data.contents)

"""The lines of an assembly, each with its origin in the PTX."""

import re

from translator.llvm.listing import Line, is_instruction
from translator.llvm.origins import Origin, SourceMap
from translator.targets.amd.assembly.syntax import tidied

_BLOCK_LABEL = re.compile(r"\.LBB\w+:|; %bb\.|[\w$\"]\S*:")
_LINE_MARKER = re.compile(r"# (\d+)")


def list_assembly(text: str, source_map: SourceMap | None) -> list[Line]:
    if source_map is None:
        return _list_foreign(text)
    lines = []
    origin = None
    in_function = False
    spills_to_come = list[str]()
    for line in text.removesuffix("\n").split("\n"):
        words = line.split()
        if words[:1] == [".loc"]:
            origin = source_map.origin(int(words[2]), int(words[3]))
        elif "; -- Begin function" in line or line.startswith(".Lfunc_end"):
            origin, in_function = None, not line.startswith(".Lfunc_end")
        shown = line.expandtabs(2)
        if in_function and is_instruction(line):
            shown += spills_to_come.pop() if spills_to_come else ""
            if words[0] == "s_clause" and is_spill(line):
                # LLVM marks the clause, and not the stores or loads in it.
                shown, spills_to_come = shown.partition(";")[0].rstrip(), [f" ; {words[-1]}"] * (int(words[1], 0) + 1)
            # A spill takes the line of its neighbours, and is no part of their role.
            own = Origin(origin.line) if origin and is_spill(shown) else origin
            lines.append(Line(shown, own, re.sub(r" +;", " ;", shown)))
        else:
            lines.append(
                Line(shown, None, re.sub(r"\s+", " ", line) if in_function and _BLOCK_LABEL.match(line) else None)
            )
    return lines


def _list_foreign(text: str) -> list[Line]:
    """Another compiler's. It comes from no PTX of ours, so each line's origin is its place in the file."""
    lines = []
    in_metadata = False
    number = 0
    for line in text.removesuffix("\n").split("\n"):
        number = int(marker[1]) - 1 if (marker := _LINE_MARKER.fullmatch(line)) else number + 1
        code = tidied(line)
        in_metadata = code == ".amdgpu_metadata" or (in_metadata and code != ".end_amdgpu_metadata")
        code = "" if in_metadata else code
        if code[:1].isalpha() and not code.partition(" ")[0].endswith(":"):
            lines.append(Line(shown := f"  {line.strip().expandtabs(1)}", Origin(number), shown))
        else:
            lines.append(Line(line.expandtabs(2), None, code if code.endswith(":") else None))
    return lines


def is_spill(instruction: str) -> bool:
    """A store of a VGPR to scratch memory, or a load that brings it back. LLVM says which these are."""
    return instruction.endswith((" Spill", " Reload"))

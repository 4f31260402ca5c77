"""Checks finished assembly for missing waits, over all its paths and with no launch. docs/waits.md has the rules.

The executors cannot do that: each of their instructions is done before the next begins.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from translator import cache
from translator.errors import MissingWait
from translator.graphs import reachable
from translator.targets.amd.assembly.listing import list_assembly
from translator.targets.amd.assembly.metadata import kernels_of
from translator.targets.amd.checks.accesses import MARKS, Accesses
from translator.targets.amd.checks.cdna import Rules
from translator.targets.amd.checks.hazards import follow
from translator.targets.amd.checks.paths import Finding, Paths
from translator.targets.amd.checks.rdna import hazards_of_rdna
from translator.targets.amd.executor.loader import Assembly
from translator.targets.interface import Code

_MOST_FINDINGS = 100
_WORTH_CACHING, _NONE_FOUND = 2**16, b"none"


def find_missing_waits(code: Code) -> list[MissingWait]:
    """In all of our own code, but only in what the kernel can reach of another compiler's."""
    if len(code.text) < _WORTH_CACHING:
        return _search(code)
    # LLVM's result comes from the cache at once, and so should this.
    rules = b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py")))
    question = rules + f"{code.source_map is None} {code.kernel} {code.text}".encode(errors="replace")
    if cache.load(question) == _NONE_FOUND:
        return []
    if not (found := _search(code)):
        cache.store(question, _NONE_FOUND)
    return found


def _search(code: Code) -> list[MissingWait]:
    assembly, is_ours = Assembly(code.text), code.source_map is not None
    paths = Paths(assembly, code.text, kernels_of(code.text))
    if assembly.version == 9:
        hazards = Rules(assembly.gpu, as_llvm=is_ours).hazards(paths)
    else:
        hazards = hazards_of_rdna(paths, assembly.gpu, as_llvm=is_ours)
    accesses = Accesses(paths, assembly.version, _releases(code.text, assembly) if is_ours else None)
    findings: Iterator[Finding] = chain(accesses.findings(), follow(paths, hazards))
    if not is_ours:
        entry = assembly.labels.get(code.kernel, len(paths.steps))
        own = reachable([entry] if entry < len(paths.steps) else [], paths.after)
        findings = (finding for finding in findings if finding.at in own)
    by_index = {finding.at: finding for finding in islice(findings, _MOST_FINDINGS)}
    return _in_words(sorted(by_index.values()), code, assembly) if by_index else []


def _releases(text: str, assembly: Assembly) -> dict[int, int]:
    releases = defaultdict[int, int](int)
    row = 0
    position = 0
    for mark in re.finditer(rf"\n\t({'|'.join(MARKS)})(?=\n)", text):
        row, position = row + text.count("\n", position, mark.end()), mark.end()
        releases[bisect_left(assembly.rows, row)] |= MARKS[mark[1]]
    return releases


def _in_words(findings: list[Finding], code: Code, assembly: Assembly) -> list[MissingWait]:
    listing = list_assembly(code.text, code.source_map)

    def line_of(index: int) -> int:
        """Another compiler's file may have had blocks that were repeated or left out."""
        row = assembly.rows[index]
        origin = listing[row].origin
        return origin.line if origin and not code.source_map else row + 1

    def ptx_line_of(index: int) -> int | None:
        origin = listing[assembly.rows[index]].origin
        return origin.line if origin and code.source_map else None

    def worded(finding: Finding) -> MissingWait:
        in_ptx, name = ptx_line_of(finding.cause), assembly.code[finding.cause].partition(" ")[0]
        place = f"line {in_ptx} of the PTX" if in_ptx else f"line {line_of(finding.cause)}"
        message = finding.message.format(f"{place} ({name})")
        return MissingWait(line_of(finding.at), assembly.code[finding.at], message, ptx_line_of(finding.at))

    return list(map(worded, findings))

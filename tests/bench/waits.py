"""Takes each wait out of some kernels in turn, and lists those whose loss the checks do not notice.

    python -m tests.bench.waits [--arch GPU...] [--weaken] [FILE...]

The files are PTX, by default the samples, or another compiler's assembly. `--weaken` leaves each wait in place, and
only makes it one step shorter. The waits of fences are counted apart, since we ask for all of them, needed or not.
"""

import argparse
import re
from collections import Counter, defaultdict
from pathlib import Path

from tests.kernels import SAMPLES, translated
from translator import load_assembly
from translator.options import ARCHITECTURES

FAMILIES = "gfx1100", "gfx1151", "gfx1201", "gfx908", "gfx90a", "gfx942", "gfx950"
_ORDERING = re.compile(r"\b(?:bar|barrier|membar|fence|mbarrier|wgmma|cp\.async|sust)\b|\.(?:release|acq\w+)")
_WAIT = re.compile(r"\s+(s_wait\w*|s_nop|v_nop)\b")
_COUNT = re.compile(r"(?<=cnt\()\d+|(?<=cnt )0x\w+$|(?<=null, )0x\w+$")


def weakened(line):
    """The ways to wait a little less. The counters of the ALUs can only be waited for or not."""
    if found := re.fullmatch(r"\ts_nop ([1-9]\d*)", line):
        return [f"\ts_nop {int(found[1]) - 1}"]
    return [f"{line[: count.start()]}{int(count[0], 0) + 1}{line[count.end() :]}" for count in _COUNT.finditer(line)]


def mutants(code, weaken=False):
    """The row of each wait, and the code without it."""
    lines = code.text.split("\n")
    for row, line in enumerate(lines):
        for other in (weakened(line) if weaken else [""]) if _WAIT.match(line) else ():
            yield row, code._replace(text="\n".join([*lines[:row], other, *lines[row + 1 :]]))


def code_and_target(text, arch):
    translation = translated(text, arch=arch)
    return translation.code(translation.compilation().run()), translation.target


def surroundings(lines, row):
    """The wait without its numbers, between the names of its neighbours."""
    before, after = (
        next((line.split()[0] for line in side if re.match(r"\t(?!s_delay)[a-z]|\.LBB", line)), "")
        for side in (reversed(lines[:row]), lines[row + 1 :])
    )
    return f"{before} | {re.sub(r'0x[0-9a-f]+|[0-9]+', 'N', lines[row].strip())} | {after}"


def belongs_to_a_fence(code, target, row, file):
    listing = target.assembly.lines(code.text, code.source_map)
    origin = listing[row].origin if code.source_map else None
    return bool(origin and _ORDERING.search(file.read_text().split("\n")[origin.line - 1]))


def kernels_in(files, arches):
    for file in files:
        if file.suffix == ".ptx":
            yield from ((file, *code_and_target(file.read_text(), arch)) for arch in arches)
        else:
            foreign = load_assembly(file)
            yield file, foreign.code, foreign.target


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, default=sorted(SAMPLES.glob("*.ptx")))
    parser.add_argument("--arch", action="append", choices=ARCHITECTURES)
    parser.add_argument("--weaken", action="store_true")
    arguments = parser.parse_args()
    outcomes, unnoticed = defaultdict(Counter), defaultdict(lambda: defaultdict(list))
    for file, code, target in kernels_in(arguments.files, arguments.arch or FAMILIES):
        lines = code.text.split("\n")
        for row, mutant in mutants(code, arguments.weaken):
            if target.missing_waits(mutant):
                outcomes[target.name]["noticed"] += 1
            elif belongs_to_a_fence(code, target, row, file):
                outcomes[target.name]["of fences"] += 1
            else:
                outcomes[target.name]["others"] += 1
                unnoticed[target.name][surroundings(lines, row)].append(f"{file.name}:{row + 1}")
    for arch, counts in outcomes.items():
        rest = f"{counts['of fences']} of fences and {counts['others']} others are not"
        print(f"{arch}: {counts['noticed']} of {counts.total()} are noticed; {rest}")
        for kind, places in sorted(unnoticed[arch].items(), key=lambda entry: -len(entry[1])):
            print(f"  {len(places):4}  {kind}  ({places[0]})")


if __name__ == "__main__":
    main()

"""Takes each wait out of some kernels in turn, and lists those whose loss the checks do not notice.

    python -m tests.bench.waits [--arch GPU...] [--weaken] [FILE.ptx...]

Without files it takes the samples. `--weaken` leaves each wait in place, and only makes it one step shorter.
"""

import argparse
import re
from collections import Counter, defaultdict
from pathlib import Path

from tests.kernels import SAMPLES, translated
from translator.options import ARCHITECTURES

_WAIT = re.compile(r"\t(s_wait\w*|s_nop|v_nop)\b")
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, default=sorted(SAMPLES.glob("*.ptx")))
    parser.add_argument("--arch", action="append", choices=ARCHITECTURES)
    parser.add_argument("--weaken", action="store_true")
    arguments = parser.parse_args()
    for arch in arguments.arch or ("gfx1100", "gfx1151", "gfx1201", "gfx908", "gfx90a", "gfx942", "gfx950"):
        outcomes, unnoticed = Counter(), defaultdict(list)
        for file in arguments.files:
            code, target = code_and_target(file.read_text(), arch)
            lines = code.text.split("\n")
            for row, mutant in mutants(code, arguments.weaken):
                is_noticed = bool(target.missing_waits(mutant))
                outcomes[is_noticed] += 1
                if not is_noticed:
                    unnoticed[surroundings(lines, row)].append(f"{file.stem}:{row + 1}")
        print(f"{arch}: {outcomes[True]} of {outcomes.total()} noticed", flush=True)
        for kind, places in sorted(unnoticed.items(), key=lambda entry: -len(entry[1])):
            print(f"  {len(places):4}  {kind}  ({places[0]})")


if __name__ == "__main__":
    main()

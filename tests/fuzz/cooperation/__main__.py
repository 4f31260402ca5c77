"""`python -m tests.fuzz.cooperation --minutes 60` looks for race-free programs that the compiled code gets wrong.

Each program has a seed of its own, counted up from `--seed`, and `--programs 1` repeats it. A find gives status 1.
"""

import argparse
import os
import random
import sys
import tempfile
import time
from functools import partial
from itertools import count
from pathlib import Path

from tests.fuzz.cooperation.checking import fault_of, random_options, reduced
from tests.fuzz.cooperation.programs import random_program
from translator.options import ARCHITECTURES

_USUAL = ["gfx1100", "gfx1201", "gfx942", "gfx1100", "gfx1201", "gfx950", "gfx90a"]
_VERIFIES_EVERY = 5
_PROGRAMS_BETWEEN_TOTALS = 100


def fuzz(seed, archs, keep=None):
    """Prints what is wrong with one program, and says whether anything is. A reduced program is saved in `keep`."""
    rng = random.Random(seed)
    program = random_program(rng)
    options = random_options(rng, archs[seed % len(archs)])
    find_fault = partial(fault_of, options=options, verifies=seed % _VERIFIES_EVERY == 0)
    fault = find_fault(program)
    if fault:
        print(f"FAULT with seed {seed} and [{' '.join(options.as_words())}]: {fault}", flush=True)
        if keep:
            (keep / f"{seed}.ptx").write_text(reduced(program, fault, find_fault).text)
    return bool(fault)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--minutes", type=float, default=1)
    parser.add_argument("--programs", type=int, help="stop after this many")
    parser.add_argument("--arch", nargs="+", choices=ARCHITECTURES, default=_USUAL, help="taken in rotation")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="cut down each find, and save it here")
    arguments = parser.parse_args()
    end = time.monotonic() + 60 * arguments.minutes
    finds = 0
    with tempfile.TemporaryDirectory() as cache:
        os.environ["PTX_INSPECT_CACHE"] = cache
        for programs in count(1):
            finds += fuzz(arguments.seed + programs - 1, arguments.arch, arguments.keep)
            is_over = programs == arguments.programs or time.monotonic() > end
            if is_over or programs % _PROGRAMS_BETWEEN_TOTALS == 0:
                print(f"{'DONE' if is_over else 'so far'}: {programs} programs, {finds} with a fault", flush=True)
            if is_over:
                break
    return int(finds > 0)


if __name__ == "__main__":
    sys.exit(main())

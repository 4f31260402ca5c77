"""The forms of `wgmma.mma_async`: the manual's chapter 9.7.15, held against ptxas."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product

WARPS = 4
# Types are D.A.B. N is a multiple of 8 up to 256, and where it says 16, past 32 a multiple of that.
_TABLE = """
instruction     shapes     N   types                       options
wgmma.mma_async m64nNk16   8   f16|f32.f16.f16             -
wgmma.mma_async m64nNk16   8   f32.bf16.bf16               -
wgmma.mma_async m64nNk8    8   f32.tf32.tf32               -
wgmma.mma_async m64nNk32   8   f16|f32.e4m3|e5m2.e4m3|e5m2 -
wgmma.mma_async m64nNk32   16  s32.s8|u8.s8|u8             -|satfinite
wgmma.mma_async m64nNk256  16  s32.b1.b1                   and.popc
"""
ROWS = [line.split() for line in _TABLE.strip().splitlines()]
_SHAPE = re.compile(r"m(\d{1,4})n(\d{1,4})k(\d{1,4})")
_OPTIONS = ("satfinite", "and", "xor", "popc")
_ALWAYS = ("mma_async", "sync", "aligned")


def is_warpgroup_multiplication(name: str, modifiers: Sequence[str]) -> bool:
    return name == "wgmma" and "mma_async" in modifiers


@cache
def _by_types() -> dict[tuple[str, ...], tuple[list[str], list[tuple[str, ...]]]]:
    """The shapes and the sets of options that go with each list of types."""

    def spellings(column: str) -> Iterator[tuple[str, ...]]:
        return product(*(word.split("|") for word in column.split(".")))

    found: dict[tuple[str, ...], tuple[list[str], list[tuple[str, ...]]]] = {}
    for _, shape, step, types, options in ROWS[1:]:
        shapes = [shape.replace("N", str(n)) for n in range(8, 257, 8) if n <= 32 or n % int(step) == 0]
        choices = [tuple(word for word in words if word != "-") for words in spellings(options)]
        found |= dict.fromkeys(spellings(types), (shapes, choices))
    return found


def all_forms() -> Iterator[str]:
    for types, (shapes, choices) in _by_types().items():
        for shape, options in product(shapes, choices):
            yield ".".join(("wgmma", *_ALWAYS, shape, *types, *options))


def fault_of(modifiers: Sequence[str]) -> str | None:
    if "sp" in modifiers:
        return "a sparse wgmma is not translated"
    if missing := [word for word in _ALWAYS if word not in modifiers]:
        return f".{missing[0]} is missing"
    shapes, options = (
        [x for x in modifiers if _SHAPE.fullmatch(x)],
        tuple(sorted(x for x in modifiers if x in _OPTIONS)),
    )
    types = tuple(word for word in modifiers if word not in (*_ALWAYS, *shapes, *options))
    if types not in _by_types():
        allowed = ", ".join(row[3].replace("|", "/") for row in ROWS[1:])
        return f"the types of D, A and B must be one of {allowed}, not {'.'.join(types) or 'none'}"
    valid, choices = _by_types()[types]
    if len(shapes) != 1 or shapes[0] not in valid:
        return f"with {types[1]} inputs the shape must be one of {', '.join(valid[:6])} ... {valid[-1]}"
    if options not in choices:
        return f"with {types[1]} inputs the options must be {' or '.join('.'.join(x) or 'none' for x in choices)}"
    return None

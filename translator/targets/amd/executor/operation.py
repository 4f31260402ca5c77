"""What one instruction of the vector ALU computes. Floats come and go as f64 values."""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

Function = Callable[..., Any]


class Operation(NamedTuple):
    results: tuple[str, ...]
    sources: tuple[str, ...]
    function: Function
    #: The last source is not written out: it is the "result", or "vcc_lo".
    implicit: str | None = None
    #: `function` takes the rounding mode first.
    rounds: bool = False


def typed(signature: str, function: Function, implicit: str | None = None, rounds: bool = False) -> Operation:
    results, _, sources = signature.partition(" = ")
    return Operation(tuple(results.split()), tuple(sources.split()), function, implicit, rounds)


def choices(least: Function, most: Function) -> dict[str, tuple[int, Function]]:
    def median(a: Any, b: Any, c: Any) -> Any:
        has_nan = np.isnan(a) | np.isnan(b) | np.isnan(c)
        return np.where(has_nan, least(least(a, b), c), most(least(a, b), least(most(a, b), c)))

    return {
        "min": (2, least),
        "max": (2, most),
        "min3": (3, lambda *x: reduce(least, x)),
        "max3": (3, lambda *x: reduce(most, x)),
        "minmax": (3, lambda a, b, c: most(least(a, b), c)),
        "maxmin": (3, lambda a, b, c: least(most(a, b), c)),
        "med3": (3, median),
    }

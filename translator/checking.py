"""Checks what a caller has passed, so that a mistake gets a message that names the argument."""

import os
import reprlib
from collections.abc import Collection
from numbers import Integral
from pathlib import Path
from typing import Any

from translator.errors import InputError


def wrong_argument(name: str, wanted: str, given: object) -> InputError:
    is_plain = given is None or isinstance(given, str | bytes | int | float)
    shown = reprlib.repr(given) if is_plain else f"a value of type {type(given).__name__}"
    return InputError(f"{name} must be {wanted}, not {shown}")


def check_type(name: str, given: object, kind: Any, wanted: str) -> None:
    if not isinstance(given, kind):
        raise wrong_argument(name, wanted, given)


def check_switch(name: str, given: object) -> None:
    check_type(name, given, bool, "True or False")


def check_name(name: str, given: object) -> None:
    if given is not None and not (isinstance(given, str) and given):
        raise wrong_argument(name, "a name, or None", given)


def check_function(name: str, given: object) -> None:
    if given is not None and not callable(given):
        raise wrong_argument(name, "a function, or None", given)


def check_choice(name: str, given: object, choices: Collection[str]) -> None:
    if not (isinstance(given, str) and given in choices):
        raise wrong_argument(name, f"one of {', '.join(choices)}", given)


def whole_number(name: str, given: object, least: int) -> int:
    """NumPy's integers count, and `True` does not."""
    if isinstance(given, bool) or not isinstance(given, Integral) or not least <= int(given) < 2**63:
        raise wrong_argument(name, f"a whole number from {least}", given)
    return int(given)


def path_of(name: str, given: object, wanted: str = "a path") -> Path:
    text = os.fsdecode(given) if isinstance(given, str | os.PathLike) else ""
    if not text or "\0" in text:
        raise wrong_argument(name, wanted, given)
    return Path(text)


def count_workers(given: int | None) -> int:
    """None stands for all cores."""
    return (os.cpu_count() or 1) if given is None else whole_number("workers", given, least=1)

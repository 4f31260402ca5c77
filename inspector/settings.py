"""What the inspector remembers from one run to the next."""

import json
from dataclasses import asdict, dataclass
from typing import Any

from inspector.files import OutputError, write_whole
from translator import InputError
from translator.api.terms import config_folder

#: The places that panes take. The three first share the width, by weights within these bounds.
SLOTS = ("ptx", "middle", "assembly", "details")
LEAST_WEIGHT, MOST_WEIGHT = 20, 500


@dataclass(frozen=True)
class Layout:
    weights: tuple[int, ...] = (100, 100, 110)
    hidden: tuple[str, ...] = ()
    wraps: bool = False


def read_layout() -> Layout:
    given = read_settings().get("layout", {})
    match asdict(Layout()) | given if isinstance(given, dict) else None:
        case {"weights": [int(), int(), int()] as weights, "hidden": [*hidden], "wraps": bool(wraps)} if (
            all(LEAST_WEIGHT <= weight <= MOST_WEIGHT for weight in weights)
            and all(slot in SLOTS for slot in hidden)
            and not set(SLOTS[:-1]) <= set(hidden)
        ):
            return Layout(tuple(weights), tuple(hidden), wraps)
    raise InputError(f"the layout in {config_folder() / 'settings.json'} cannot be used; space _ makes a new one")


def read_settings() -> dict[str, Any]:
    path = config_folder() / "settings.json"
    try:
        settings = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"cannot read {path}: {error}") from None
    if not isinstance(settings, dict) or not isinstance(settings.get("theme", ""), str):
        raise InputError(f'cannot read {path}: it must be an object, such as {{"theme": "dark"}}')
    return settings


def remember(**changes: object) -> None:
    """Keeps the keys that we do not know, and does not write over a file that we cannot read."""
    settings = {"format": 1} | read_settings() | changes
    try:
        config_folder().mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(f"cannot make {config_folder()}: {error.strerror}") from None
    write_whole(config_folder() / "settings.json", json.dumps(settings, indent=2).encode() + b"\n")

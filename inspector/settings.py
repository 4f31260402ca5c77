"""What the inspector remembers from one run to the next."""

import json
from typing import Any

from inspector.files import OutputError, write_whole
from translator.errors import InputError
from translator.folders import config_folder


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


def remember(**changes: str) -> None:
    """Keeps the keys that we do not know, and does not write over a file that we cannot read."""
    settings = {"format": 1} | read_settings() | changes
    try:
        config_folder().mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(f"cannot make {config_folder()}: {error.strerror}") from None
    write_whole(config_folder() / "settings.json", json.dumps(settings, indent=2).encode() + b"\n")

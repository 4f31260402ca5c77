"""What the JSON of all commands shares. Its keys and their meanings are promised to users."""

import math
from typing import Any

SCHEMA = 1


def as_json_number(value: Any) -> Any:
    """JSON has no NaN and no infinity, so they are strings."""
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def as_json_object(record: object) -> dict[str, Any]:
    """The fields of a flat dataclass."""
    return {
        name: list(value) if isinstance(value, tuple) else as_json_number(value) for name, value in vars(record).items()
    }

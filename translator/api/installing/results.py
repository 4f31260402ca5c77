"""What an installation did."""

from dataclasses import dataclass
from typing import Any, Literal

from translator.api.documents import SCHEMA, as_json_object
from translator.errors import InputError


@dataclass(frozen=True)
class Step:
    """What became of one module on one device. It is "absent" if there was nothing to replace, or to put back."""

    module: str
    device: str | None
    outcome: Literal["installed", "restored", "left", "absent"]
    message: str
    #: For d4r, which takes a kernel at a time.
    kernel: str | None = None


@dataclass(frozen=True)
class Installation:
    """`at` is where it was done, and `errors` say why modules could not be unpacked."""

    at: str
    steps: tuple[Step, ...]
    errors: tuple[InputError, ...]

    def as_json(self) -> dict[str, Any]:
        """What `install --json` prints."""
        return {
            "schema": SCHEMA,
            "at": self.at,
            "steps": list(map(as_json_object, self.steps)),
            "errors": [{"module": error.file, "message": error.message} for error in self.errors],
        }

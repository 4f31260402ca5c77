"""What is known of a kernel's launches with no launch file: from the options, from Triton's cache, or from a trace."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from translator.containers.traces import traced_beside
from translator.errors import InputError
from translator.options import Options
from translator.ptx.matrices import WARP_SIZE
from translator.source import read_up_to, text_of

_LARGEST_METADATA = 2**20


@dataclass(frozen=True)
class KnownLaunch:
    """What is not known is None."""

    dynamic_shared: int | None = None
    #: Where that size comes from: "option", "triton" or "trace".
    source: str | None = None
    threads: int | None = None
    stages: int | None = None


def known_launch(path: str, kernel: str, options: Options) -> KnownLaunch:
    """`path` is that of the kernel's module."""
    known = _from_triton(Path(path), kernel) or _from_trace(path, kernel) or KnownLaunch()
    if options.dynamic_shared is None:
        return known
    return replace(known, dynamic_shared=options.dynamic_shared, source="option")


def _from_triton(module: Path, kernel: str) -> KnownLaunch | None:
    """Triton leaves `NAME.json` beside `NAME.ptx`. Any other file of that name, such as a launch, is passed over."""
    path = module.parent / f"{module.name.removesuffix('.gz').removesuffix('.ptx')}.json"
    try:
        metadata = json.loads(text_of(read_up_to(path, _LARGEST_METADATA))) if path.is_file() else None
    except (InputError, OSError, ValueError, RecursionError):
        return None
    if not isinstance(metadata, dict) or metadata.get("name") != kernel:
        return None

    def count(key: str) -> int | None:
        number = metadata.get(key)
        return number if type(number) is int and number >= 0 else None

    warps = count("num_warps")
    if not warps or count("shared") is None:
        return None
    return KnownLaunch(count("shared"), "triton", warps * WARP_SIZE, count("num_stages"))


def _from_trace(path: str, kernel: str) -> KnownLaunch | None:
    traced = traced_beside(path, kernel)
    return KnownLaunch(traced.dynamic_shared, "trace", traced.threads) if traced else None

"""What has changed since an earlier `report --json`, and whether any of it is a step back."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from translator.api.documents import SCHEMA
from translator.errors import InputError
from translator.source import MAX_BYTES, blaming, read_up_to

_FIGURES = ("cycles", "instructions", "lane_moves", "hazards", "spills", "vgprs", "occupancy")


def _count(name: str, value: Any) -> int:
    if not (isinstance(value, int | float) and 0 <= value < 2**63):
        raise ValueError(f"a kernel's {name} is not a count below 2^63")
    return int(value)


class Summary(NamedTuple):
    """What is compared of a kernel. A figure that is not known is missing."""

    name: str
    module: str
    gaps: Counter[str]
    has_failed: bool
    figures: dict[str, int]

    @classmethod
    def of(cls, kernel: Mapping[str, Any]) -> "Summary":
        known = {**kernel, **(kernel["resources"] or {}), "hazards": len(kernel["hazards"])}
        figures = {name: _count(name, known[name]) for name in _FIGURES if known.get(name) is not None}
        # Not by their lines, which any edit moves.
        gaps = Counter(str(gap["opcode"]) for gap in kernel["gaps"])
        return cls(str(kernel["name"]), str(kernel["module"]), gaps, bool(kernel["error"]), figures)


@dataclass(frozen=True)
class Change:
    """A kernel that is not as the baseline has it."""

    name: str
    module: str
    #: "changed", "added" or "removed".
    kind: str
    #: Each before and after.
    figures: dict[str, tuple[int, int]]
    regressions: list[str]


def read_baseline(path: Path) -> list[Summary]:
    with blaming(str(path)):
        try:
            document = json.loads(read_up_to(path, MAX_BYTES))
            if document["schema"] != SCHEMA:
                raise InputError(f"the baseline has schema {document['schema']!r}, and this version reads {SCHEMA}")
            return [Summary.of(kernel) for kernel in document["kernels"]]
        except OSError as error:
            raise InputError(f"cannot read the baseline: {error.strerror}") from None
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            why = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            raise InputError(f"the baseline is not what `report --json` prints: {why}") from None


def changes_between(before: Sequence[Summary], after: Sequence[Summary], margin: float) -> Iterator[Change]:
    """`margin` is the percentage by which cycles may grow."""
    for old, new in _pairs(before, after):
        if old and not new:
            yield Change(old.name, old.module, "removed", {}, [])
        elif new:
            figures = _changed_figures(old, new) if old else {}
            regressions = list(_regressions(old, new, margin))
            if figures or regressions or not old or old.has_failed != new.has_failed:
                yield Change(new.name, new.module, "changed" if old else "added", figures, regressions)


def _changed_figures(old: Summary, new: Summary) -> dict[str, tuple[int, int]]:
    pairs = {name: (old.figures.get(name, now), now) for name, now in new.figures.items()}
    pairs["gaps"] = old.gaps.total(), new.gaps.total()
    return {name: (was, now) for name, (was, now) in pairs.items() if was != now}


def _pairs(before: Sequence[Summary], after: Sequence[Summary]) -> Iterator[tuple[Summary | None, Summary | None]]:
    """By name, since a build may lie in another folder. Namesakes go by their file's name, and then by their order."""
    namesakes = defaultdict[str, tuple[list[Summary], list[Summary]]](lambda: ([], []))
    for side, kernels in ((1, after), (0, before)):
        for kernel in kernels:
            namesakes[kernel.name][side].append(kernel)
    for olds, news in namesakes.values():
        unpaired, in_file = [], defaultdict[str, list[Summary]](list)
        for old in olds:
            in_file[Path(old.module).name].append(old)
        for new in news:
            if same := in_file[Path(new.module).name]:
                yield same.pop(0), new
            else:
                unpaired.append(new)
        yield from zip_longest((old for rest in in_file.values() for old in rest), unpaired)


def _regressions(old: Summary | None, new: Summary, margin: float) -> Iterator[str]:
    """A new kernel is held against one that has no gap and no spill."""
    if new.has_failed and not (old and old.has_failed):
        yield "LLVM fails on it"
    yield from (f"a new gap: {opcode}" for opcode in new.gaps - (old.gaps if old else Counter()))
    was = old.figures if old else {"spills": 0}
    if "spills" in was and new.figures.get("spills", 0) > was["spills"]:
        yield "new spills"
    if "cycles" in was and new.figures.get("cycles", 0) > was["cycles"] * (1 + margin / 100):
        yield f"rough cycles grew by more than {margin:g}%"

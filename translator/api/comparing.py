"""One build against another: the sites whose verdict changed, and the instructions that came and went.

It is not promised.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from translator.api.building import Build
from translator.api.edits import LineMap
from translator.api.listings import Listing
from translator.api.translating import Kernel
from translator.llvm.listing import Change, Line
from translator.llvm.origins import Origin
from translator.mma.plan import Site

_Build = TypeVar("_Build", bound=Build)


class Comparison(Generic[_Build]):
    """The baseline may be of other options, of another version of the file, or of another compiler."""

    def __init__(self, baseline: _Build, build: Build) -> None:
        assert isinstance(build.kernel, Kernel)
        self.baseline = baseline
        self.kernel = build.kernel
        #: What each site that differs was before. An edit may add sites, and remove them.
        self.changed: dict[int, Site | None] = {}
        self.removed_sites = 0
        old_code, new_code = list(baseline.instructions.values()), list(build.instructions.values())
        if isinstance(baseline.kernel, Kernel):
            old_code = _with_origins(old_code, self._match_sites(baseline.kernel))
        else:
            old_code, new_code = _without_origins(old_code), _without_origins(new_code)
        changes = build.target.assembly.changes_between(old_code, new_code)
        self.added = sum(len(change.added) for change in changes)
        self.removed = sum(len(change.removed) for change in changes)
        self.diff = Listing([line for change in changes for line in _hunk(change, self.kernel)])

    def _match_sites(self, earlier: Kernel) -> Callable[[Origin], Origin]:
        """Notes the sites that differ, and returns what takes an earlier origin to today's."""
        sites, lines = self.kernel.plan.sites, LineMap(earlier, self.kernel)
        unmatched = defaultdict(list)
        for site in earlier.plan.sites:
            unmatched[lines[site.line]].append(site)
        before = {site.index: unmatched[site.line].pop(0) for site in sites if unmatched[site.line]}
        renumbered = {old.index: index for index, old in before.items()}
        self.removed_sites = sum(map(len, unmatched.values()))
        for site in sites:
            old = before.get(site.index)
            if old is None or _verdict(old, lambda index: renumbered.get(index, -1)) != _verdict(site, int):
                self.changed[site.index] = old

        def today(origin: Origin) -> Origin:
            owners = tuple(renumbered[index] for index in origin.sites if index in renumbered)
            return Origin(lines[origin.line], owners, origin.role)

        return today


def _verdict(site: Site, today: Callable[[int], int]) -> tuple[object, ...]:
    others = (None if index is None else today(index) for index in (site.partner, site.chained, *site.square))
    return site.lowering, site.c, site.d, *others


def _with_origins(code: Iterable[Line], today: Callable[[Origin], Origin]) -> list[Line]:
    return [line._replace(origin=today(line.origin)) if line.origin else line for line in code]


def _without_origins(code: Iterable[Line]) -> list[Line]:
    return [Line(line.text, None, line.brief) for line in code]


def _hunk(change: Change, kernel: Kernel) -> Iterable[Line]:
    source = " ".join(kernel.module.source.lines[change.line - 1][:200].split())
    heading = f"; line {change.line}: {source}" if change.line else "; of no one line"
    yield Line(heading, Origin(change.line) if change.line else None, heading)
    for sign, lines in (("-", change.removed), ("+", change.added)):
        yield from (Line(text := f"{sign} {line.text.strip()}", line.origin, text) for line in lines)

"""Follows the lines of a kernel from one version of its file to another."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence

from translator.api.translating import Kernel


class LineMap:
    """Anchored on the sites, the kernel's header, and lines that occur once in each version.

    A general diff is quadratic, and finds little where a compiler has numbered the registers afresh.
    """

    def __init__(self, old: Kernel, new: Kernel) -> None:
        self._old, self._new = old.module.source.lines, new.module.source.lines
        self._anchors = {0: 0}
        if self._old is not self._new:
            unique = _unique_lines(self._new)
            self._anchors |= {line: unique[text] for text, line in _unique_lines(self._old).items() if text in unique}
            self._anchors[old.module.line_of(old.name)] = new.module.line_of(new.name)
            if len(old.plan.sites) == len(new.plan.sites):
                self._anchors |= {was.line: now.line for was, now in zip(old.plan.sites, new.plan.sites, strict=True)}
        self._anchors[len(self._old) + 1] = len(self._new) + 1
        self._order = sorted(self._anchors)

    def __getitem__(self, line: int) -> int:
        """As far from the anchor above as it was, unless the line as far from the one below is more like it."""
        index = bisect_right(self._order, line)
        guesses = [line + self._anchors[anchor] - anchor for anchor in self._order[index - 1 : index + 1]]
        guesses = [max(1, min(guess, len(self._new))) for guess in guesses]
        text = self._old[line - 1]

        def likeness(guess: int) -> tuple[bool, bool]:
            return self._new[guess - 1] == text, self._new[guess - 1].split()[:1] == text.split()[:1]

        return guesses[0] if line in self._anchors else max(guesses, key=likeness)


def _unique_lines(lines: Sequence[str]) -> dict[str, int]:
    counts = Counter(lines)
    return {text: number for number, text in enumerate(lines, 1) if counts[text] == 1}

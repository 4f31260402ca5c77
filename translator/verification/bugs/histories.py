"""Who last accessed each part of a region."""

import numpy as np

from translator.execute.lanes import Array
from translator.verification.bugs.clocks import THREAD_MASK, TICK
from translator.verification.bugs.journal import Entry, Journal

#: Most accesses are ordered before anything asks about them, so they are only listed until then, or until so many.
_LONGEST_LOG = 8192
_LARGEST_CELL, _PAGE_BITS = 16, 12


class History:
    """For one kind of access, the last stamp in each cell and layer.

    If it `keeps_others`, it has the last of any other thread too, and a journal with all the rest. A cell is as large
    as the smallest access so far, and only the pages that were touched have any.
    """

    def __init__(self, size: int, layers: int, keeps_others: bool) -> None:
        #: What to add to an offset in each page of the region. The pages that are not touched all lead to the first.
        self._moves = -(np.arange((size >> _PAGE_BITS) + 1) << _PAGE_BITS)
        #: No access to each page is earlier than this.
        self._first_times = np.full_like(self._moves, np.iinfo(np.int64).max)
        self._cell, self._pages = _LARGEST_CELL, 1
        self._stamps: Array = np.zeros((1 + keeps_others, layers, (1 << _PAGE_BITS) // self._cell), np.int64)
        self._log: list[Entry] = []
        self._journal, self._unjournalled = Journal(), list[Entry]()
        self.keeps_others = keeps_others
        #: No stamp is later than this.
        self.latest = 0

    def add(self, entry: Entry) -> None:
        self._log.append(entry)
        self.latest = entry.stamp | TICK - 1
        if len(self._log) > _LONGEST_LOG:
            self._catch_up()

    def stamps_at(self, offsets: Array, size: int) -> Array:
        """A row for each offset. If it keeps others, they are the second half of the row."""
        if self._log:
            self._catch_up()
        found = self._stamps.reshape(-1, self._stamps.shape[-1]).take(self._cells(offsets, size), 1)
        return found.transpose(1, 0, 2).reshape(len(offsets), -1)

    def all_at(self, offsets: Array, size: int, since: int) -> tuple[Array, Array]:
        """As `Journal.overlapping`. It is slow, so ask `stamps_at` first."""
        self._write_journal()
        since = max(since, self._first_times[offsets >> _PAGE_BITS].min())
        return self._journal.overlapping(offsets, size, since - since % TICK)

    def _cells(self, offsets: Array, size: int) -> Array:
        first = ((offsets + self._moves[offsets >> _PAGE_BITS]) // self._cell)[:, None]
        return first + np.arange(size // self._cell) if size > self._cell else first

    def _catch_up(self) -> None:
        self._make_room(np.concatenate([entry.offsets for entry in self._log]), min(entry.size for entry in self._log))
        for layer, offsets, size, threads, stamp, block_start, _ in self._log:
            cells = self._cells(offsets, size)
            new = (threads + stamp)[:, None]
            last = self._stamps[0, layer]
            old, last[cells] = last[cells], new
            if self.keeps_others:
                # Where several lanes have one cell, the last has won it.
                won = last[cells]
                displaced = np.where(won == new, old, new)
                is_other = (((displaced ^ won) & THREAD_MASK != 0) | (displaced < block_start)) & (displaced != 0)
                self._stamps[1, layer][cells[is_other]] = displaced[is_other]
        if self.keeps_others:
            self._unjournalled += [entry for entry in self._log if entry.is_by_lane]
            if len(self._unjournalled) > _LONGEST_LOG // 2:
                self._write_journal()
        self._log.clear()

    def _write_journal(self) -> None:
        if self._unjournalled:
            self._journal.extend(self._unjournalled)
            self._unjournalled.clear()

    def _make_room(self, offsets: Array, size: int) -> None:
        if size < self._cell:
            self._cell, self._stamps = size, self._stamps.repeat(self._cell // size, 2)
        pages = offsets >> _PAGE_BITS
        if (is_new := offsets + self._moves[pages] < 1 << _PAGE_BITS).any():
            new = np.flatnonzero(np.bincount(pages[is_new]))
            self._moves[new] = self._pages + np.arange(len(new)) - new << _PAGE_BITS
            self._first_times[new] = self._log[0].stamp
            self._pages += len(new)
            if (missing := (self._pages << _PAGE_BITS) // self._cell - self._stamps.shape[2]) > 0:
                self._stamps = np.pad(self._stamps, ((0, 0), (0, 0), (0, max(missing, self._stamps.shape[2] // 2))))

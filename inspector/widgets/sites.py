"""The table of sites."""

from collections.abc import Mapping, Sequence

from rich.style import Style
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.widgets import Static

from inspector.widgets.rows import Rows, palette_of
from translator.mma.plan import Site

# Each column's alignment and width. A narrow table leaves out the last.
_WIDE_COLUMNS = (">4", ">7", "<1", "<13", "<11", "<11", ">12")
_NARROW_COLUMNS = (">3", ">5", "<1", "<10", "<10", "<9")
_WIDE = 59


def _columns(width: int, cells: Sequence[tuple[str, Style]]) -> Text:
    spaced = (*cells[:2], ("", Style.null()), *cells[2:])
    formats = _WIDE_COLUMNS if width >= _WIDE else _NARROW_COLUMNS
    return Text.assemble(*((format(text, spec), style) for (text, style), spec in zip(spaced, formats, strict=False)))


class SiteTable(Rows):
    def __init__(self) -> None:
        super().__init__()
        self._sites: list[Site] = []
        self._instructions: Mapping[int, int] | None = None

    def show(self, sites: list[Site], instructions: Mapping[int, int] | None) -> None:
        self._sites, self._instructions = sites, instructions
        self.set_size(len(sites))

    def draw_row(self, row: int, width: int) -> Text:
        site, palette = self._sites[row], palette_of(self)
        lowering = site.lowering if site.partner is None else f"paired {site.partner}"
        count = "…" if self._instructions is None else str(self._instructions.get(site.index, 0))
        texts = str(site.index), str(site.line), lowering, site.c or "-", site.d or "-", count
        return _columns(width, [(text, palette.styles.get(text.split()[0], Style.null())) for text in texts])


class _Headings(Static):
    def render(self) -> Text:
        names = ("#", "line", "lowering", "C", "D", "instructions")
        row = _columns(self.size.width, [(name, palette_of(self)["faint"]) for name in names])
        row.no_wrap = True
        return row


class Sites(Vertical):
    def __init__(self) -> None:
        super().__init__(id="sites")
        self.table = SiteTable()

    def compose(self) -> ComposeResult:
        yield _Headings(id="columns")
        yield self.table

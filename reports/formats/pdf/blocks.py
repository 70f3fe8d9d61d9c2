"""The things that a document is made of."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Protocol

from reports.formats.pdf import fonts
from reports.formats.pdf import pages as look
from reports.formats.pdf.pages import Pages, Style
from reports.formats.pdf.tables import Grid, TableColumn, bands, span

AFTER = 8


class Block(Protocol):
    def draw(self, pages: Pages) -> None: ...


@dataclass(frozen=True)
class Heading:
    text: str

    def draw(self, pages: Pages) -> None:
        pages.y += 6
        pages.need(80)  # so that it is never the last thing on a page
        pages.flow((0, pages.width, self.text, look.HEADING))
        pages.y += 4


@dataclass(frozen=True)
class Paragraph:
    text: str

    def draw(self, pages: Pages) -> None:
        pages.flow((0, min(pages.width, 560), self.text, look.BODY))
        pages.y += AFTER


@dataclass(frozen=True)
class Notice:
    """Something that the reader must not miss."""

    text: str

    def draw(self, pages: Pages) -> None:
        text = (10, pages.width - 20, self.text, look.BODY)
        pages.flow(text, padding=5, tint=look.AMBER_TINT, bar=look.AMBER)
        pages.y += AFTER


@dataclass(frozen=True)
class Code:
    text: str

    def draw(self, pages: Pages) -> None:
        pages.flow((8, pages.width - 16, self.text, look.CODE), padding=6, tint=look.TINT)
        pages.y += AFTER


@dataclass(frozen=True)
class Facts:
    lines: Sequence[tuple[str, str]]

    def draw(self, pages: Pages) -> None:
        labels = look.LABEL.measure([fonts.printable(label) for label, _ in self.lines])
        width = min(max(labels, default=0) + 1, 150)
        for label, value in self.lines:
            beside = (width + 16, pages.width - width - 16, value, look.BODY)
            pages.flow((0, width, label, look.LABEL), beside, padding=1)
        pages.y += AFTER


@dataclass(frozen=True)
class Table:
    """None is shown as nothing. A column of numbers is set to the right, in groups of digits."""

    headers: Sequence[str]
    rows: Sequence[Sequence[object]]

    def draw(self, pages: Pages) -> None:
        columns = [TableColumn(name, look.CELL) for name in self.headers]
        texts: list[list[str]] = [[] for _ in columns]
        for index, column in enumerate(columns):
            values = [row[index] for row in self.rows]
            numeric = all(v is None or type(v) in (int, float, Decimal) for v in values)
            shown = ("" if v is None else format(v, "," * numeric) for v in values)
            texts[index] = list(map(fonts.printable, shown))
            column.see(texts[index], numeric)
        draw_table(pages, columns, len(self.rows), lambda band, _: [[texts[i] for i in band]])


def draw_table(
    pages: Pages,
    columns: Sequence[TableColumn],
    rows: int,
    read: Callable[[range, tuple[float, float]], Iterable[list[list[str]]]],
) -> None:
    """Columns that do not fit side by side go on in further tables, tied by row numbers.

    `read` gives batches of the columns in a band, and is told what share of the work that is.
    """
    if not columns:
        return
    numbers = _row_numbers(columns[0].style, rows)
    fits = span(column.least for column in columns) <= pages.width
    runs = [range(len(columns))] if fits else bands(columns, pages.width - span([numbers.most]))
    for index, band in enumerate(runs):
        if not fits:
            Heading(f"Columns {band.start + 1} to {band.stop} of {len(columns)}").draw(pages)
        grid = Grid(pages, [numbers] * (not fits) + list(columns[band.start : band.stop]))
        done = 0
        for batch in read(band, (index / len(runs), (index + 1) / len(runs))):
            first, done = done + 1, done + len(batch[0])
            grid.add(batch if fits else [list(map(str, range(first, done + 1))), *batch])
        grid.close()
        pages.y += AFTER


def _row_numbers(style: Style, rows: int) -> TableColumn:
    column = TableColumn("Row", style)
    column.see([str(rows)], numeric=True)
    return column

"""Gives columns their widths and sets rows under a header that repeats on every page."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress, count

from reports.formats.pdf import fonts
from reports.formats.pdf.pages import MARGIN, NAVY, RULE, TINT, WHITE, Pages, Style

PADDING = 4  # at each side of a cell
HEADER_LINES = 16
UNBROKEN = 17  # A column whose values are all within this many ems, like times, never wraps.


@dataclass
class TableColumn:
    """What a column holds, measured over all its rows."""

    name: str
    style: Style
    numeric: bool = True
    widest: float = 0
    total: float = 0
    filled: int = 0
    width: float = 0  # inside the padding

    def see(self, texts: Sequence[str], numeric: bool) -> None:
        widths = self.style.measure(texts)
        self.widest = max(self.widest, max(widths, default=0))
        self.total += sum(widths)
        self.filled += len(widths) - widths.count(0)
        self.numeric &= numeric

    @property
    def header(self) -> Style:
        return Style(self.style.size, "bold", WHITE)

    @property
    def header_width(self) -> float:
        return self.header.measure([fonts.printable(self.name)])[0]

    def header_lines(self) -> list[str]:
        """Cut short if need be, since a header that filled the page would leave no row room."""
        lines = self.header.wrap(fonts.printable(self.name), self.width)
        return lines if len(lines) <= HEADER_LINES else [*lines[: HEADER_LINES - 1], "…"]

    @property
    def usual(self) -> float:
        return self.total / (self.filled or 1)

    @property
    def most(self) -> float:
        return max(self.widest, self.header_width, self.style.size) + 0.5

    @property
    def least(self) -> float:
        em = self.style.size
        if self.widest <= UNBROKEN * em and (self.numeric or self.usual > 0.8 * self.widest):
            body = self.widest
        else:
            body = min(self.widest, max(8 * em, min(self.usual / 3, 11 * em)))
        header = max(min(self.header_width, 7 * em), min(self.header_width / 4, 40 * em))
        return max(body, header, em) + 0.5


def span(widths: Iterable[float]) -> float:
    return sum(width + 2 * PADDING for width in widths)


def bands(columns: Sequence[TableColumn], room: float) -> list[range]:
    """The runs of columns that fit side by side."""
    starts, used = [0], 0.0
    for index, column in enumerate(columns):
        # Once there must be several, long text need not be squeezed.
        used += (width := span([max(column.least, min(column.usual / 2, room / 4))]))
        if used > room and index > starts[-1]:
            starts.append(index)
            used = width
    return list(map(range, starts, [*starts[1:], len(columns)]))


def share_out(columns: Sequence[TableColumn], room: float) -> None:
    """Give each column its least, then what is spare to those that would wrap, then to all."""
    spare = room - span(column.least for column in columns)
    wanting = sorted(columns, key=lambda column: column.most - column.least)
    for index, column in enumerate(wanting):
        # Text takes a larger share the more there is of it, which keeps rows short.
        share = (column.total + 1) ** 0.5 / sum((c.total + 1) ** 0.5 for c in wanting[index:])
        extra = min(column.most - column.least, spare * share)
        column.width = column.least + extra
        spare -= extra
    for column in reversed(wanting):
        extra = min(column.most - column.width, spare)
        column.width += extra
        spare -= extra
    for column in columns:
        column.width += spare / len(columns)


class Grid:
    """One table on its way down the pages.

    Each column of a page is one run of lines, which Typst sets far faster than separate cells.
    """

    def __init__(self, pages: Pages, columns: Sequence[TableColumn]) -> None:
        share_out(columns, pages.width)
        self.pages, self.columns = pages, columns
        self.style = columns[0].style
        self.headers = [column.header_lines() for column in columns]
        self.header_height = max(map(len, self.headers)) * self.style.line + 6
        self.lines: list[list[str]] = [[] for _ in columns]
        self.shaded = False
        pages.need(self.header_height + 3 * self.style.line)
        self._open()

    def add(self, columns: Sequence[Sequence[str]]) -> None:
        """Rows of printable text, given column by column."""
        wrapped: list[list[Sequence[str]]] = []
        for column, texts in zip(self.columns, columns, strict=True):
            cells: list[Sequence[str]] = list(zip(texts))
            if not fonts.is_one_plain_line("".join(texts)):
                cells = [self.style.wrap(text, column.width) for text in texts]
            elif column.widest > column.width:
                too_wide = map(column.width.__lt__, self.style.measure(texts))
                for index in compress(count(), too_wide):
                    cells[index] = self.style.wrap(texts[index], column.width)
            wrapped.append(cells)
        for row in zip(*wrapped, strict=True):
            self._row(row)

    def close(self) -> None:
        self._set(self.top, self.lines, header=False)
        self.pages.fill(self.pages.y, 0.5, RULE)
        self.lines = [[] for _ in self.columns]

    def _open(self) -> None:
        pages = self.pages
        pages.fill(pages.y, self.header_height, NAVY)
        self._set(pages.y + 3, self.headers, header=True)
        pages.y += self.header_height
        self.top, self.shaded = pages.y, False

    def _set(self, y: float, columns: Sequence[Sequence[str]], header: bool) -> None:
        x: float = PADDING
        for column, lines in zip(self.columns, columns, strict=True):
            right = column.numeric and column.filled > 0
            if any(lines):
                style = column.header if header else self.style
                self.pages.text(x + column.width * right, y, lines, style, right)
            x += column.width + 2 * PADDING

    def _row(self, cells: Sequence[Sequence[str]]) -> None:
        pages, line = self.pages, self.style.line
        height, done = max(map(len, cells)), 0
        # A row is split only if it would take a good part of a page.
        whole = height * line < (pages.bottom - MARGIN) / 4
        while done < height:
            fit = int(pages.room / line)
            if fit < (height if whole else 1) and (self.lines[0] or not fit):
                self.close()
                pages.turn()
                self._open()
                continue
            taken = min(height - done, fit)
            for lines, cell in zip(self.lines, cells, strict=True):
                lines += (part := cell[done : done + taken])
                if len(part) < taken:
                    lines += [""] * (taken - len(part))
            if self.shaded:
                pages.fill(pages.y, taken * line, TINT)
            pages.y += taken * line
            done += taken
        self.shaded = not self.shaded

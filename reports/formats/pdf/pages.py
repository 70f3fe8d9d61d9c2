"""The look of a page, and the place on it where the next thing goes. Lengths are in points."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from reports.formats.pdf import fonts

PORTRAIT = (595.28, 841.89)
LANDSCAPE = (841.89, 595.28)
MARGIN = 36
FOOT = 46

INK, QUIET, NAVY, WHITE = "#1c2430", "#5b6675", "#1f3a5f", "#ffffff"
RULE, TINT, AMBER, AMBER_TINT = "#cfd6df", "#f1f4f8", "#b45309", "#fdf3e1"


class Style(NamedTuple):
    size: float
    face: fonts.Face = "regular"
    colour: str = INK
    leading: float = 1.45

    @property
    def line(self) -> float:
        return self.size * self.leading

    def measure(self, texts: Sequence[str]) -> list[float]:
        scale = self.size / fonts.EM
        return [width * scale for width in fonts.widths(self.face).of(texts)]

    def wrap(self, text: str, width: float) -> list[str]:
        return fonts.widths(self.face).wrap(text, width * fonts.EM / self.size)


TITLE = Style(18, "bold", NAVY)
HEADING = Style(11.5, "bold", NAVY)
BODY = Style(9)
LABEL = Style(9, colour=QUIET)
CODE = Style(8, "mono")
CELL = Style(8, leading=1.65)
SMALL_CELL = Style(7, leading=1.6)
FOOTER = Style(7.5, colour=QUIET)


class Page(NamedTuple):
    """What page.typ draws."""

    fills: list[tuple[float, float, float, float, str]]
    texts: list[tuple[float, float, Style, bool, str]]


class Pages:
    """Fills pages from the top, and hands each one to `finished`."""

    def __init__(self, size: tuple[float, float], finished: Callable[[Page], None]) -> None:
        self.width = size[0] - 2 * MARGIN
        self.bottom = size[1] - FOOT
        self.finished = finished
        self.page = Page([], [])
        self.y: float = MARGIN

    @property
    def room(self) -> float:
        return self.bottom - self.y

    def turn(self) -> None:
        self.finished(self.page)
        self.page, self.y = Page([], []), MARGIN

    def need(self, height: float) -> None:
        if height > self.room and self.y > MARGIN:
            self.turn()

    def fill(self, y: float, height: float, colour: str, width: float | None = None) -> None:
        self.page.fills.append((MARGIN, y, width or self.width, height, colour))

    def text(
        self, x: float, y: float, lines: Sequence[str], style: Style, right: bool = False
    ) -> None:
        """`x` is from the margin to where the lines start or, if `right`, end."""
        self.page.texts.append((MARGIN + x, y, style, right, "\n".join(lines)))

    def flow(
        self,
        *columns: tuple[float, float, str, Style],
        padding: float = 0,
        tint: str | None = None,
        bar: str | None = None,
    ) -> None:
        """Set texts side by side, each (x, width, text, style), over as many pages as it takes."""
        wrapped = [style.wrap(fonts.printable(text), width) for _, width, text, style in columns]
        line, total, done = columns[0][3].line, max(map(len, wrapped)), 0
        while done < total:
            self.need(min(total - done, 3) * line + 2 * padding + 1)
            count = min(total - done, int((self.room - 2 * padding) / line))
            height = count * line + 2 * padding
            if tint:
                self.fill(self.y, height, tint)
            if bar:
                self.fill(self.y, height, bar, width=2.5)
            for (x, _, _, style), lines in zip(columns, wrapped, strict=True):
                self.text(x, self.y + padding, lines[done : done + count], style)
            self.y += height
            done += count

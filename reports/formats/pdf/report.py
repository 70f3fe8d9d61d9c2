"""A report as a PDF. Widths depend on every row, so a chunk is only turned into its text."""

from collections.abc import Iterator
from types import NoneType

import msgspec

from reports.formats.batches import Batch
from reports.formats.cells import as_text, flattened
from reports.formats.parts import Rendered, Report, Sink
from reports.formats.pdf import fonts
from reports.formats.pdf.blocks import Facts, Notice, Paragraph, draw_table
from reports.formats.pdf.pages import CELL, LANDSCAPE, MARGIN, PORTRAIT, SMALL_CELL
from reports.formats.pdf.press import publish
from reports.formats.pdf.tables import TableColumn, span

NUMBERS = {int, msgspec.Raw, NoneType}
ROOMY_COLUMNS = 7
MEASURED, LAID_OUT = 0.1, 0.3  # shares of the work

split = msgspec.msgpack.Decoder(list[msgspec.Raw]).decode
decode = msgspec.msgpack.Decoder(tuple[list[str], bool]).decode


def render(batch: Batch) -> Rendered:
    columns = []
    for column, cells in zip(batch.columns, batch.cells, strict=True):
        values, kinds = flattened(cells, column.type)
        texts = (
            list(values) if kinds == {str} else ["" if v is None else as_text(v) for v in values]
        )
        if not fonts.is_one_plain_line("".join(texts)):
            texts = list(map(fonts.printable, texts))
        columns.append((texts, kinds <= NUMBERS))
    return Rendered(msgspec.msgpack.encode(columns), batch.rows)


def write(report: Report, out: Sink) -> None:
    names = report.names
    style = CELL if len(names) <= ROOMY_COLUMNS else SMALL_CELL
    columns = {name: TableColumn(name, style) for name in names}
    for block in report.blocks(end=MEASURED):
        for name, column in zip(block.names, split(block.data), strict=True):
            columns[name].see(*decode(column))

    def read(band: range, shares: tuple[float, float]) -> Iterator[list[list[str]]]:
        for block in report.blocks(*(MEASURED + (LAID_OUT - MEASURED) * s for s in shares)):
            found = dict(zip(block.names, split(block.data), strict=True))
            wanted = (found.get(names[index]) for index in band)
            yield [decode(column)[0] if column else [""] * block.rows for column in wanted]

    def progress(share: float) -> None:
        report.progress(LAID_OUT + (1 - LAID_OUT) * share)

    upright = span(column.most for column in columns.values()) <= PORTRAIT[0] - 2 * MARGIN
    with publish(report.title, PORTRAIT if upright else LANDSCAPE, out, progress) as pages:
        Facts([*report.facts, ("Rows", f"{report.rows:,}")]).draw(pages)
        for notice in report.notices:
            Notice(notice).draw(pages)
        draw_table(pages, list(columns.values()), report.rows, read)
        if not report.rows:
            Paragraph("There are no rows.").draw(pages)

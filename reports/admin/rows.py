"""A form field for a list of small objects, drawn as a table in which rows are added and moved."""

from collections.abc import Mapping
from itertools import zip_longest
from typing import Any, NamedTuple

from django import forms

from reports.params import spell

ROOT = '""'  # the JSON Pointer to a whole row, since a blank cell means none


class Cell(NamedTuple):
    name: str
    label: str
    choices: Mapping[str, str] = {}  # the first is the default
    many: bool = False  # one value on each line
    example: str = ""

    def show(self, value: object) -> str:
        if value is None:
            return ""
        if isinstance(value, list):
            return "\n".join(value)
        return str(value).lower() if isinstance(value, bool) else spell(value) or ROOT

    def read(self, text: str) -> object:
        lines = [line.strip() for line in text.splitlines() if line.strip()]
        return lines if self.many else "\n".join(lines)


class RowsWidget(forms.Widget):
    template_name = "admin/reports/rows.html"
    use_fieldset = True

    def __init__(self, cells: list[Cell], noun: str) -> None:
        super().__init__()
        self.cells, self.noun = cells, noun

    def get_context(self, name: str, value: Any, attrs: Any) -> dict[str, Any]:
        rows = [
            [(cell, cell.show(row.get(cell.name))) for cell in self.cells] for row in value or ()
        ]
        blank = [(cell, "") for cell in self.cells]
        return {"name": name, "noun": self.noun, "rows": rows or [blank], "blank": blank}

    def value_from_datadict(self, data: Any, files: Any, name: str) -> list[dict[str, object]]:
        """Rows in which nothing was typed are left out, and so are blank cells."""
        rows = []
        columns = [data.getlist(f"{name}.{cell.name}") for cell in self.cells]
        for texts in zip_longest(*columns, fillvalue=""):
            row = [(cell, cell.read(text)) for cell, text in zip(self.cells, texts, strict=True)]
            if any(value for cell, value in row if not cell.choices):
                rows.append({cell.name: value for cell, value in row if value})
        return rows


class RowsField(forms.Field):
    def __init__(self, cells: list[Cell], *, noun: str, **options: Any) -> None:
        super().__init__(widget=RowsWidget(cells, noun), required=False, **options)

    def validate(self, value: list[dict[str, object]]) -> None:
        for number, row in enumerate(value, 1):
            if "name" not in row:
                raise forms.ValidationError(f"Row {number} needs a name.")
            if "\0" in "".join(map(spell, row.values())):
                raise forms.ValidationError(f"Row {number} holds a NUL character.")

"""The note that goes with the reports in a package."""

from collections.abc import Mapping

from collections_app.package import bag
from collections_app.package.errors import one_line
from reports.models import Report
from reports.params import spell

DERIVED = (
    "These reports are derived from the evidence, for convenience. They are not evidence "
    "themselves: values may be reformatted, and records or fields left out. Where they differ, "
    f"{bag.EVIDENCE} counts."
)


def note_on(reports: Mapping[str, Report]) -> bytes:
    """CSV and JSONL have no place of their own for facts and gaps."""
    lines = ["DERIVED FILES", "", DERIVED]
    for path, report in reports.items():
        facts = [
            ("Title", report.title),
            *report.description,
            ("Rows", f"{report.rows:,}"),
            *(("Notice", notice) for notice in report.notices),
        ]
        lines += ["", bag.PAYLOAD + path]
        lines += [f"  {label}: {one_line(spell(value))}" for label, value in facts]
    return "\n".join([*lines, ""]).encode()

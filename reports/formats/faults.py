"""Says where in a page a fault is."""

from core.errors import Invalid, TooLarge
from reports.formats import limits


def _place(page: int, row: int | None, column: str | None) -> str:
    place = f"Page {page}" if row is None else f"Page {page}, row {row}"
    if column is None:
        return place
    # The message may be stored, and PostgreSQL takes no NUL.
    return f'{place}, column "{repr(column[:80])[1:-1]}"'


def invalid(cause: str, page: int, row: int | None = None, column: str | None = None) -> Invalid:
    return Invalid({"chunk": f"{_place(page, row, column)}: {cause}."})


def too_large(cause: str, page: int, row: int | None = None, column: str | None = None) -> TooLarge:
    return TooLarge(f"{_place(page, row, column)}: {cause}.")


def too_long(page: int, row: int) -> TooLarge:
    return too_large(f"a row can be at most {limits.ROW_BYTES >> 20} MiB", page, row)


def too_deep(page: int, row: int, column: str | None) -> TooLarge:
    return too_large(f"a value can be nested at most {limits.NESTING} deep", page, row, column)

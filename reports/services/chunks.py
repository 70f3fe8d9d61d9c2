"""A report's pages come in, from a producer or from an RQ worker."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import transaction

from core import access, live, storage, work
from core.errors import Invalid, Refusal, TooLarge, WrongState
from core.models import Actor
from core.roles import SYSTEM
from reports import formats
from reports.models import Chunk, Report, Status
from reports.page_sets import MOST_PAGES
from reports.services import endings, kinds

logger = logging.getLogger(__name__)


class NotStored(Refusal):
    status = 503


def put_chunk(
    report: Report, *, actor: Actor, page: int, body: bytes, total_pages: int | None = None
) -> Report:
    """Take a page from a producer. The same page again changes nothing."""
    access.require(actor, endings.PRODUCERS, "send pages")
    report = access.get(Report, actor, pk=report.pk)
    if not report.source.pushed:
        raise WrongState("This report makes its own pages, and takes none from a producer.")
    _check_numbers(page, total_pages)
    digest = hashlib.sha256(body).hexdigest()

    def admit(part: formats.Part | None = None, name: str = "") -> Report:
        with transaction.atomic():
            locked = access.lock(report, actor)
            if _is_news(locked, page, digest, total_pages) and part:
                add_page(locked, page, part, name, sha256=digest)
            elif part:
                transaction.on_commit(lambda: storage.discard(name))
            if total_pages and not locked.total_pages:
                set_total(locked, total_pages)
        return locked

    if not _is_news(report, page, digest, total_pages):  # asked first, to save rendering it
        return admit()
    part = formats.render_chunk(report.format, report.declared_columns, body, page=page)
    try:
        with stored(report, part) as name:
            return admit(part, name)
    except (storage.StorageUnavailable, OSError) as error:
        logger.error("Page %s of report %s could not be stored: %s", page, report.pk, error)
        endings.fail(report, actor=SYSTEM, message=f"Page {page} could not be stored.")
        raise NotStored(f"Page {page} could not be stored, so the report has failed.") from error


@contextmanager
def stored(report: Report, part: formats.Part) -> Iterator[str]:
    """Stores a part, and takes it away again if the block turns it down."""
    name = storage.put(report.folder, ".part", part.data).name
    try:
        yield name
    except (Refusal, work.LeaseLost):  # after any other error, its row may have been committed
        storage.discard(name)
        raise


def add_page(report: Report, page: int, part: formats.Part, name: str, *, sha256: str = "") -> None:
    """`report` is locked and running, and lacks the page."""
    _check_numbers(page, None)
    report.rows += part.summary["rows"]
    formats.check_totals(report.format, rows=report.rows, columns=len(part.summary["columns"]))
    Chunk.objects.create(
        report=report, page=page, sha256=sha256, file_path=name, summary=part.summary
    )
    report.page_bits = report.received.with_page(page).to_bytes()
    _advance(report)


def set_total(report: Report, total_pages: int) -> None:
    """`report` is locked and running, and had no total."""
    report.total_pages = total_pages
    _advance(report)


def _advance(report: Report) -> None:
    """Under the report's lock, exactly one change is the one that completes it."""
    report.save(update_fields=["rows", "page_bits", "total_pages"])
    if report.has_every_page:
        work.add(kinds.COMBINE, report.pk)
    live.publish(report)


def _check_numbers(page: int, total_pages: int | None) -> None:
    if page < 1:
        raise Invalid({"page": "Pages count from 1."})
    if total_pages is not None and total_pages < 1:
        raise Invalid({"total_pages": "It is at least 1. A report with no rows is one page, []."})
    if max(page, total_pages or 0) > MOST_PAGES:
        raise TooLarge(f"A report can have at most {MOST_PAGES:,} pages. Send larger ones.")
    if total_pages and page > total_pages:
        raise Invalid({"page": f"Page {page} is past the total of {total_pages}."})


def _is_news(report: Report, page: int, digest: str, total_pages: int | None) -> bool:
    """False for a page that the report already has. Refuses whatever contradicts it."""
    if report.status == Status.FAIL:
        raise WrongState(f"Page {page} is too late: the report has failed. {report.error_message}")
    if total_pages and report.total_pages not in (None, total_pages):
        raise WrongState(f"Page {page} gives {total_pages} pages; it was {report.total_pages}.")
    if report.total_pages and page > report.total_pages:
        raise WrongState(f"Page {page} is past the total of {report.total_pages}.")
    if total_pages and total_pages < (last := report.received.last):
        raise WrongState(f"Page {page} gives {total_pages} pages, but page {last} has come.")
    if page not in report.received:
        return True
    if not report.chunks.filter(page=page, sha256=digest).exists():
        raise WrongState(f"Page {page} has already come, with other content.")
    return False

"""How a report ends, and what is cleared away afterwards."""

from uuid import UUID

from django.db import transaction
from django.db.models.functions import Now

from core import access, audit, events, live, states, storage, sweeping, work
from core.errors import Invalid
from core.models import Actor, Work
from core.roles import ADMINS, SYSTEM, Role
from core.text import storable
from reports.models import Chunk, Report, Status
from reports.services import kinds

PRODUCERS = ADMINS | {Role.PRODUCER}
AT_A_TIME = 200  # for one round of the tick


def subject_of(lease: work.Lease) -> Report:
    reports = Report.objects.select_related("type", "organization")
    return reports.get(pk=lease.subject.partition(":")[0])


@transaction.atomic
def succeed(report: Report, file: storage.Stored, lease: work.Lease) -> None:
    report = access.lock(report, SYSTEM)
    lease.finish()  # a report that has timed out has taken this lease away
    _end(report, "succeed", SYSTEM, file=file)


@transaction.atomic
def fail(report: Report, *, actor: Actor, message: str) -> Report:
    access.require(actor, PRODUCERS, "fail reports")
    if not message.strip():
        raise Invalid({"message": "Say what went wrong."})
    report = access.lock(report, actor)
    _end(report, "fail", actor, message=storable(message.strip()))
    return report


@transaction.atomic
def give_up(lease: work.Lease, reason: str) -> None:
    report = access.lock(subject_of(lease), SYSTEM)
    lease.finish()
    if report.status == Status.RUNNING:
        _end(report, "fail", SYSTEM, message=storable(reason))


def _end(report: Report, action: str, actor: Actor, **arguments: object) -> None:
    states.apply(report, action, actor=actor, details=None, **arguments)
    for lane in kinds.lanes_of(report.pk):
        work.cancel(lane, kinds.RENDER)
    work.cancel(report.pk, kinds.COMBINE, kinds.TIME_OUT)
    work.add(kinds.CLEAN_UP, report.pk)


def send_overdue_to_dead_letter() -> None:
    overdue = Report.objects.filter(status=Status.RUNNING, deadline__lte=Now())
    for report in overdue.only("pk").order_by("deadline")[:AT_A_TIME]:
        with transaction.atomic():
            running = access.lock(report, SYSTEM).status == Status.RUNNING
            if running and not Work.objects.filter(kind=kinds.TIME_OUT, subject=report.pk).exists():
                work.add(kinds.TIME_OUT, report.pk)


@transaction.atomic
def time_out(lease: work.Lease) -> None:
    """The listener of the dead-letter queue."""
    report = access.lock(subject_of(lease), SYSTEM)
    seconds = round((report.deadline - report.created_at).total_seconds())
    unfinished = Work.objects.filter(subject__in=[report.pk, *kinds.lanes_of(report.pk)])
    outage = unfinished.exclude(last_error="").values_list("last_error", flat=True).first()
    give_up(lease, f"It timed out after {seconds:,} s. {_shortfall(report)} {outage or ''}".strip())


def _shortfall(report: Report) -> str:
    if report.has_every_page:
        return "Every page had come, but the file was not finished."
    if not report.received:
        return f"No page came{f' of {report.total_pages:,}' if report.total_pages else ''}."
    missing = report.missing
    named = f"{'Page' if len(missing) == 1 else 'Pages'} {missing} never came." if missing else ""
    if report.total_pages:
        return named
    return (
        f"{named} No total was given, and nothing came after page {report.received.last}.".strip()
    )


def expire_old_files() -> None:
    for report in Report.objects.filter(file_kept=True, expires_at__lte=Now())[:AT_A_TIME]:
        expire(report)


@transaction.atomic
def expire(report: Report) -> None:
    """Delete a finished report's file. Its record stays."""
    report = access.lock(report, SYSTEM)
    if report.file_kept:
        report.file_kept = False
        report.save(update_fields=["file_kept"])
        audit.record(report, "expire", actor=SYSTEM)
        work.add(kinds.CLEAN_UP, report.pk)
        events.emit("report.expired", report, actor=SYSTEM)
        live.publish(report)


@transaction.atomic
def withdraw(subject: UUID, *, reason: str) -> None:
    """What these reports are about is gone: stop those that run, and delete every file."""
    for report in Report.objects.filter(subject=subject).order_by("pk"):
        if access.lock(report, SYSTEM).status == Status.RUNNING:
            fail(report, actor=SYSTEM, message=reason)
        expire(report)


def clean_up(lease: work.Lease) -> None:
    """Goes by the folder and not by rows, since a crash can leave a file that has none."""
    report = subject_of(lease)
    for name in storage.walk(report.folder):
        if not (report.file_kept and name == report.file_path):
            storage.delete(name)
        if lease.should_give_way:
            lease.release()
            return
    if not report.file_kept:
        storage.discard(report.folder)
    report.chunks.update(file_path="", summary="")


def sweep(lease: work.Lease) -> None:
    """For a file that was written after its report's clean-up, by a process that then died."""

    def named(names: list[str]) -> set[str]:
        lease.extend(300)
        ids = {name.split("/")[1] for name in names}
        files = Report.objects.filter(pk__in=ids, file_kept=True)
        parts = Chunk.objects.filter(report__in=ids, file_path__in=names)
        return {
            name for rows in (files, parts) for name in rows.values_list("file_path", flat=True)
        }

    sweeping.sweep(lease.subject, named=named, evidence=False)

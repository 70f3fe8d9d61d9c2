"""Who is told what about a run, by email."""

from core import accounts, events, mail
from workflows.models import Run, Status


def button_to(run: Run) -> tuple[str, str]:
    return "Open the run", f"/admin/workflows/run/{run.pk}/change/"


def ask_for_approval(event: events.Event) -> None:
    _alert(event, "Waiting for approval", "It goes on once an analyst has approved or rejected.")


def report_failure(event: events.Event) -> None:
    run = event.subject
    assert isinstance(run, Run)
    failed = run.workers.filter(status=Status.ERROR).values_list("name", flat=True)
    _alert(event, "Needs attention", f"These workers failed: {', '.join(failed[:20])}.")


def _alert(event: events.Event, title: str, what: str) -> None:
    run = event.subject
    assert isinstance(run, Run)
    mail.send(
        to=accounts.analysts_of(run.organization),
        subject=f"{title}: {run}",
        paragraphs=[what],
        facts={"Organisation": run.organization.name},
        button=button_to(run),
    )

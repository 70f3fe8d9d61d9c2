"""Notices of trouble in the `states/` folder."""

from django.db import transaction

from core import access, audit
from core.errors import WrongState
from core.models import Actor
from workflows.models import FileProblem


@transaction.atomic
def dismiss(problem: FileProblem, *, actor: Actor) -> None:
    problem = access.lock(problem, actor)
    if not problem.set_aside_as:
        raise WrongState("Mend the file or take it away, and this notice goes by itself.")
    audit.record(problem, "dismiss", actor=actor, details={"set_aside_as": problem.set_aside_as})
    problem.delete()

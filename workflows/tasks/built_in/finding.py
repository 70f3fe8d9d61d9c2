"""How an option names something of the run's organisation."""

from contextlib import suppress
from typing import TypeVar
from uuid import UUID

from django.db.models import Q

from core.models import Organization, Owned
from workflows.tasks.endings import Fail

Thing = TypeVar("Thing", bound=Owned)


def named(model: type[Thing], name_or_id: str, organization: Organization) -> Thing:
    which = Q(name=name_or_id)
    with suppress(ValueError):
        which |= Q(pk=UUID(name_or_id))
    noun = model._meta.verbose_name
    match list(model._default_manager.filter(which, organization=organization)[:2]):
        case [one]:
            return one
        case []:
            raise Fail(f"{organization} has no {noun} named {name_or_id}.")
    raise Fail(f"More than one {noun} is named {name_or_id}. Give its id instead.")

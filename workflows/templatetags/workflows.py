import json
from typing import TYPE_CHECKING

import msgspec
from django import template
from django.urls import reverse
from django.utils.html import format_html

from core.templatetags.bailee import badge
from workflows.models import Attempt, Item, RunStatus, Status, Waiting

if TYPE_CHECKING:
    from workflows.admin.grids import Cell

register = template.Library()

LONGEST_INDENTED = 100_000
_LABELS = dict([*Status.choices, *RunStatus.choices, *Attempt.Ending.choices])
_SUBJECTS: dict[str, str] = {
    Waiting.COLLECTION: "collections_app_collection",
    Waiting.REPORT: "reports_report",
    Waiting.RUN: "workflows_run",
}


def in_words(item: "Cell | Item") -> str:
    return f"Waiting for {Waiting(item.waiting).label}" if item.waiting else _LABELS[item.status]


@register.filter
def state(item: "Cell | Item") -> str:
    """With a link to what it waits for."""
    if not (model := _SUBJECTS.get(item.waiting)):
        return in_words(item)
    page = reverse(f"admin:{model}_change", args=[item.subject])
    return format_html('<a href="{}">{}</a>', page, in_words(item))


@register.filter
def status_badge(status: str) -> str:
    return badge(status, _LABELS[status])


@register.filter
def as_json(value: object) -> str:
    """Indenting a large value that is deeply nested could make it a hundred times as large."""
    compact = json.dumps(value, ensure_ascii=False)
    if len(compact) > LONGEST_INDENTED:
        return compact
    indented = msgspec.json.format(compact, indent=2)
    return compact if len(indented) > LONGEST_INDENTED else indented

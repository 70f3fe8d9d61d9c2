"""The portal's home page."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from collections_app.display.standing import Standing
from collections_app.models import Connection
from collections_app.portal import collections, invitations
from core import access
from core.roles import PEOPLE
from reports import portal as reports

NEWEST = 8


def home(request: HttpRequest) -> HttpResponse:
    user = access.user_of(request)
    context = reports.overview(user)
    if user.role in PEOPLE:
        connections = access.visible(Connection, user).select_related("connector")
        context |= {
            "collects": True,
            "invitations": invitations.awaiting(user),
            "collections": list(map(Standing, collections.newest_first(user)[:NEWEST])),
            "unfilled": connections.filter(sealed_secrets="", collections=None)[:NEWEST],
        }
    return render(request, "portal/home.html", context)

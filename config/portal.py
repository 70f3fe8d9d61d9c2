"""The portal's home page."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from core import access
from reports import portal as reports


def home(request: HttpRequest) -> HttpResponse:
    return render(request, "portal/home.html", reports.overview(access.user_of(request)))

from typing import Any

from django.db.models import QuerySet
from django.http import HttpResponseBase, HttpResponseRedirect
from django_filters import CharFilter, MultipleChoiceFilter, UUIDFilter
from django_filters.filterset import FilterSet
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from collections_app.api.shapes import CollectionSerializer, CustodySerializer
from collections_app.models import Collection, Connection, State
from collections_app.services import (
    actions,
    delivery,
    enclosures,
    integrity,
    receipts,
    requesting,
    retention,
)
from core.api import idempotency
from core.api.base import Creatable, Followable, Input, Reference
from core.api.protocol import Pages
from core.downloads import attachment
from reports.models import Report


class NewCollection(Input):
    connection = Reference(Connection)
    name = serializers.CharField(max_length=200)
    case_reference = serializers.CharField(max_length=200, allow_blank=True, required=False)
    endpoints = serializers.ListField(
        child=serializers.CharField(), required=False, allow_null=True, help_text="Default: all."
    )
    since = serializers.DateTimeField(required=False, allow_null=True)
    until = serializers.DateTimeField(required=False, allow_null=True, help_text="Default: now.")
    filters = serializers.DictField(required=False)
    recipients = serializers.ListField(
        child=serializers.EmailField(), required=False, help_text="Default: every customer."
    )


class Note(Input):
    note = serializers.CharField(allow_blank=True, required=False)


class Pause(Note):
    until = serializers.DateTimeField(required=False, help_text="When it resumes by itself.")


class SignOff(Note):
    reports = serializers.ListField(
        child=Reference(Report),
        required=False,
        max_length=enclosures.MOST_REPORTS,
        help_text="Reports on this collection, to include in the package.",
    )
    timeline = serializers.BooleanField(required=False, help_text="Include a timeline CSV.")


class Repackage(Note):
    drop_failed_reports = serializers.BooleanField(
        required=False, help_text="Leave them out, instead of making them again."
    )


class Sequel(Input):
    name = serializers.CharField(max_length=200, required=False)


class CollectionFilters(FilterSet):
    organization = CharFilter("organization__slug")
    connection = UUIDFilter()
    state = MultipleChoiceFilter(choices=State.choices, distinct=False)
    name = CharFilter()
    case_reference = CharFilter()


class OldestFirst(Pages):
    ordering = "sequence"
    page_size = Pages.max_page_size


def _door(name: str, description: str, shape: type[Input] = Note) -> Any:
    """The call that takes one of `actions.ACTIONS` or `retention.ACTIONS`."""

    def call(self: "Collections", request: Request, pk: str) -> Response:
        act = (actions.ACTIONS | retention.ACTIONS)[name]
        return self.show(act(self.get_object(), actor=self.user, **self.read(shape)))

    call.__name__, call.__doc__ = name.replace("-", "_"), description
    return extend_schema(request=shape)(action(["post"], detail=True, url_path=name)(call))


class Collections(Creatable[Collection], Followable[Collection]):
    """Records pulled from one connection, from the request to the signed package."""

    model = Collection
    serializer_class = CollectionSerializer
    creation = NewCollection
    filterset_class = CollectionFilters

    def with_related(self, rows: QuerySet[Collection]) -> QuerySet[Collection]:
        rows = rows.select_related("organization").defer("completeness_json")
        return rows.prefetch_related("endpoints", "recipients")

    def add(self, **fields: Any) -> Collection:
        return requesting.create(actor=self.user, **fields)

    pause = _door("pause", "Stop fetching, and keep every checkpoint.", Pause)
    resume = _door("resume", "Go on from the checkpoints, failed endpoints included.")
    requeue = _door("requeue", "After an error, fetch again without a credential check.")
    revalidate = _door("revalidate", "After an error, check the credentials and fetch again.")
    review = _door("review", "Begin the review.")
    sign_off = _door("sign-off", "Approve it and build the package. Gaps need a note.", SignOff)
    reject = _door("reject", "Set this round aside. It needs a note.")
    cancel = _door("cancel", "End it for good.")
    repackage = _door("repackage", "Try a failed packaging again.", Repackage)
    archive = _door("archive", "Set aside one that cannot be packaged.")
    hold = _door("hold", "Place a legal hold, which stops any purge. It needs a note.")
    release_hold = _door("release-hold", "Lift the legal hold (admin). It needs a note.")
    purge = _door("purge", "Delete its evidence and package for good (admin). It needs a note.")

    @extend_schema(request=Sequel, responses={201: CollectionSerializer})
    @action(["post"], detail=True, url_path="collect-new")
    def collect_new(self, request: Request, pk: str) -> Response:
        """Collect what is new since this one, and what it missed."""

        def follow() -> Response:
            sequel = requesting.collect_new(self.get_object(), actor=self.user, **self.read(Sequel))
            return self.show(sequel, status=201)

        return idempotency.once(request, follow)

    @extend_schema(request=None)
    @action(["post"], detail=True, url_path="check-integrity")
    def check_integrity(self, request: Request, pk: str) -> Response:
        """Hash every stored file again. The result is a custody event."""
        return self.show(integrity.request_check(self.get_object(), actor=self.user))

    @extend_schema(responses=CustodySerializer(many=True), filters=False)
    @action(detail=True, pagination_class=OldestFirst, filter_backends=[])
    def custody(self, request: Request, pk: str) -> Response:
        """The chain of custody, oldest first."""
        events: Any = self.get_object().custody.all()
        page: Any = self.paginate_queryset(events)
        return self.get_paginated_response(CustodySerializer(page, many=True).data)

    @extend_schema(request=None, responses={(200, "application/zip"): OpenApiTypes.BINARY})
    @action(["post"], detail=True)
    def receipt(self, request: Request, pk: str) -> HttpResponseBase:
        """A signed receipt of the chain of custody, with the delivery and downloads so far."""
        return attachment(*receipts.issue(self.get_object(), actor=self.user))

    @extend_schema(responses={302: None})
    @action(detail=True)
    def download(self, request: Request, pk: str) -> HttpResponseBase:
        """Redirects to a link to the package, which needs no token and lasts five minutes."""
        return HttpResponseRedirect(delivery.download(self.get_object(), actor=self.user))

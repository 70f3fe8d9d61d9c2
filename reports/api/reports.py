from itertools import islice

from django.db.models import QuerySet
from django.http import HttpResponseRedirect
from django_filters.filters import CharFilter
from django_filters.filterset import FilterSet
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from core.api import idempotency
from core.api.base import Followable, Input, Reference
from core.errors import Invalid
from core.models import Organization
from reports import services
from reports.models import Format, Report, ReportType

MOST_MISSING_LISTED = 1000


class ReportSerializer(serializers.ModelSerializer[Report]):
    organization = serializers.CharField(source="organization.slug", read_only=True)
    type = serializers.CharField(source="type.name", read_only=True)
    params = serializers.DictField(read_only=True)
    error_message = serializers.SerializerMethodField()
    pages_received = serializers.SerializerMethodField()
    missing_pages = serializers.SerializerMethodField(
        help_text=f"The first {MOST_MISSING_LISTED:,}."
    )
    notices = serializers.ListField(
        child=serializers.CharField(), read_only=True, help_text="Such as a collection's gaps."
    )
    expired = serializers.BooleanField(source="has_expired", read_only=True)

    class Meta:
        model = Report
        fields = [
            *("id", "organization", "type", "format", "params", "title", "search_param_hash"),
            *("status", "error_message", "pages_received", "total_pages", "missing_pages"),
            *("deadline", "rows", "size", "sha256", "notices", "retry_of"),
            *("created_at", "finished_at", "expires_at", "expired"),
        ]
        read_only_fields = fields

    def get_error_message(self, report: Report) -> str:
        return report.cause_for(self.context["request"].user)

    def get_pages_received(self, report: Report) -> int:
        return len(report.received)

    def get_missing_pages(self, report: Report) -> list[int]:
        return list(islice(report.missing, MOST_MISSING_LISTED))


class NewReport(Input):
    organization = Reference(Organization, "slug")
    type = Reference(ReportType, "name")
    format = serializers.ChoiceField(Format.choices)
    params = serializers.DictField(default=dict, allow_null=True)
    refresh = serializers.BooleanField(default=False, help_text="Skip the cache window.")


class ChunkQuery(Input):
    total_pages = serializers.IntegerField(required=False, help_text="It can come with any page.")


class ReportFailure(Input):
    message = serializers.CharField()


class ReportFilter(FilterSet):
    organization = CharFilter("organization__slug")
    type = CharFilter("type__name")
    source = CharFilter("type__source")

    class Meta:
        model = Report
        fields = ["format", "status"]


class Reports(Followable[Report]):
    """Reports of your organisations. A producer sees those whose pages are pushed."""

    model = Report
    serializer_class = ReportSerializer
    filterset_class = ReportFilter

    def with_related(self, rows: QuerySet[Report]) -> QuerySet[Report]:
        return rows.select_related("organization", "type")

    @extend_schema(request=NewReport, responses={200: ReportSerializer, 201: ReportSerializer})
    def create(self, request: Request) -> Response:
        """201 for a new report; 200 for an identical one that is running or lately succeeded."""

        def answer() -> Response:
            report, new = services.request(actor=self.user, **self.read(NewReport))
            return self.show(report, status=201 if new else 200)

        return idempotency.once(request, answer)

    @extend_schema(
        parameters=[ChunkQuery, OpenApiParameter("page", int, OpenApiParameter.PATH)],
        request={
            "application/json": {"type": "array", "items": {"type": "object"}},
            "application/x-ndjson": OpenApiTypes.BINARY,
        },
    )
    @action(detail=True, methods=["put"], url_path=r"chunks/(?P<page>-?[0-9]{1,18})")
    def chunk(self, request: Request, pk: str, page: str) -> Response:
        """Send a page of rows. Pages count from 1, and can come in any order, side by side."""
        report = self.get_object()
        query = ChunkQuery(data=request.query_params)
        query.is_valid(raise_exception=True)
        if request.headers.get("Content-Encoding", "identity") != "identity":
            raise Invalid({"chunk": "Send it uncompressed, with no Content-Encoding."})
        body = request._request  # DRF's own stream is empty without a Content-Length
        report = services.put_chunk(
            report, actor=self.user, page=int(page), body=body, **query.validated_data
        )
        return self.show(report)

    @extend_schema(request=ReportFailure)
    @action(detail=True, methods=["post"])
    def fail(self, request: Request, pk: str) -> Response:
        """The producer cannot deliver. Whoever asked for the report reads the message."""
        report = self.get_object()
        return self.show(services.fail(report, actor=self.user, **self.read(ReportFailure)))

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def requeue(self, request: Request, pk: str) -> Response:
        """Try a failed report again. The answer is the new report."""
        return self.show(services.requeue(self.get_object(), actor=self.user))

    @extend_schema(responses={302: None})
    @action(detail=True)
    def download(self, request: Request, pk: str) -> HttpResponseRedirect:
        """Redirects to a short-lived link. 410 once the file has expired."""
        return HttpResponseRedirect(services.download(self.get_object(), actor=self.user))

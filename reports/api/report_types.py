from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from core import access
from core.api.base import Creatable
from core.api.shapes import Input, Output
from core.roles import ADMINS
from reports import services
from reports.models import ReportType

COLUMNS = "Each is {name, type, at}. With none, columns are found from the rows."
PARAMS = "Each is {name, type, label, help, required, default, choices}."


def _objects(help_text: str, **options: Any) -> serializers.ListField:
    return serializers.ListField(child=serializers.DictField(), help_text=help_text, **options)


class ReportTypeSerializer(Output[ReportType]):
    columns = _objects(COLUMNS)
    params = _objects(PARAMS)
    query = serializers.SerializerMethodField(help_text="Shown to admins only.")

    class Meta:
        model = ReportType
        fields = [
            *("id", "name", "title", "description", "source", "built_in", "version"),
            *("params", "columns", "staff_only", "is_active"),
            *("ttl_seconds", "cache_seconds", "keep_days", "query", "query_seconds", "created_at"),
        ]

    def get_query(self, report_type: ReportType) -> str | None:
        return report_type.query if self.context["request"].user.role in ADMINS else None


class ReportTypeChange(Input):
    title = serializers.CharField(required=False, allow_blank=True)
    description = serializers.CharField(required=False, allow_blank=True)
    columns = _objects(COLUMNS, required=False, allow_null=True)
    params = _objects(PARAMS, required=False, allow_null=True)
    staff_only = serializers.BooleanField(required=False)
    is_active = serializers.BooleanField(required=False)
    ttl_seconds = serializers.IntegerField(required=False)
    cache_seconds = serializers.IntegerField(required=False)
    keep_days = serializers.IntegerField(required=False)
    query = serializers.CharField(required=False)
    query_seconds = serializers.IntegerField(required=False)
    connection = serializers.CharField(required=False, help_text="It never comes back.")


class NewReportType(ReportTypeChange):
    name = serializers.SlugField(max_length=100)
    source = serializers.CharField(help_text="push or sql")  # type: ignore[assignment]


class ReportTypes(Creatable[ReportType]):
    """What can be requested. An admin adds and changes types."""

    model = ReportType
    serializer_class = ReportTypeSerializer
    creation = NewReportType
    lookup_field = "name"
    filterset_fields = ["name", "source", "is_active"]

    def create(self, request: Request) -> Response:
        access.require(self.user, ADMINS, "add report types")
        return super().create(request)

    def add(self, **fields: Any) -> ReportType:
        return services.create_type(actor=self.user, **fields)

    @extend_schema(request=ReportTypeChange)
    def partial_update(self, request: Request, name: str) -> Response:
        """Reports that are running or finished keep the columns that they began with."""
        fields = self.read(ReportTypeChange)
        return self.show(services.change_type(self.get_object(), actor=self.user, **fields))

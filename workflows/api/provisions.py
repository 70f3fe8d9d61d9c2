from typing import IO, Any, cast

from django.db.models import QuerySet
from django.http import HttpResponseRedirect
from django_filters.filters import CharFilter
from django_filters.rest_framework.filterset import FilterSet
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from core import access
from core.api import idempotency
from core.api.base import Creatable, Input, Reference, Resource
from core.errors import Invalid
from core.models import Organization
from core.roles import ADMINS
from workflows.models import File, Secret, UrlTask
from workflows.services import catalogue, files, secrets


class UrlTaskSerializer(serializers.ModelSerializer[UrlTask]):
    class Meta:
        model = UrlTask
        fields = ["id", "name", "url", "created_at"]
        read_only_fields = fields


class UrlTaskWithSecret(UrlTaskSerializer):
    secret = serializers.CharField(read_only=True, help_text="It is not shown again.")

    class Meta(UrlTaskSerializer.Meta):
        fields = [*UrlTaskSerializer.Meta.fields, "secret"]


class UrlTaskChange(Input):
    url = serializers.CharField()


class NewUrlTask(UrlTaskChange):
    name = serializers.CharField(help_text="The user_code of the workers that call it.")


class UrlTasks(Resource[UrlTask]):
    """Names of tasks, each mapped to a URL that gets the payload as a signed POST. For admins."""

    model = UrlTask
    serializer_class = UrlTaskSerializer
    filterset_fields = ["name"]

    @extend_schema(request=NewUrlTask, responses={201: UrlTaskWithSecret})
    def create(self, request: Request) -> Response:
        access.require(self.user, ADMINS, "map tasks")

        def add() -> Response:
            task = catalogue.map_task(actor=self.user, **self.read(NewUrlTask))
            return Response(UrlTaskWithSecret(task).data, status=201)

        return idempotency.once(request, add)

    @extend_schema(request=UrlTaskChange)
    def update(self, request: Request, pk: str) -> Response:
        task = self.get_object()
        return self.show(catalogue.move_task(task, actor=self.user, **self.read(UrlTaskChange)))

    def destroy(self, request: Request, pk: str) -> Response:
        catalogue.unmap_task(self.get_object(), actor=self.user)
        return Response(status=204)


class SecretSerializer(serializers.ModelSerializer[Secret]):
    organization = serializers.CharField(source="organization.slug", read_only=True)

    class Meta:
        model = Secret
        fields = ["id", "organization", "name", "created_at", "changed_at"]
        read_only_fields = fields


class NewSecret(Input):
    organization = Reference(Organization, "slug")
    name = serializers.CharField(help_text="A secret with this name is replaced.")
    value = serializers.CharField(trim_whitespace=False)


class SecretFilter(FilterSet):
    organization = CharFilter("organization__slug")
    name = CharFilter()


class Secrets(Creatable[Secret]):
    """What an organisation's tasks read with `item.secret`. A value never comes back."""

    model = Secret
    serializer_class = SecretSerializer
    filterset_class = SecretFilter
    creation = NewSecret

    def with_related(self, rows: QuerySet[Secret]) -> QuerySet[Secret]:
        return rows.select_related("organization")

    def add(self, **fields: Any) -> Secret:
        return secrets.put(actor=self.user, **fields)

    def destroy(self, request: Request, pk: str) -> Response:
        secrets.delete(self.get_object(), actor=self.user)
        return Response(status=204)


class FileSerializer(serializers.ModelSerializer[File]):
    organization = serializers.CharField(source="organization.slug", read_only=True)

    class Meta:
        model = File
        fields = ["id", "organization", "path", "size", "sha256", "created_at", "changed_at"]
        read_only_fields = fields


class FilePlace(Input):
    organization = Reference(Organization, "slug")
    path = serializers.CharField(help_text="A file with this path is replaced.")


class FileFilter(FilterSet):
    organization = CharFilter("organization__slug")
    path = CharFilter()
    prefix = CharFilter("path", "startswith")


class Files(Resource[File]):
    """The file areas, which tasks read and write."""

    model = File
    serializer_class = FileSerializer
    filterset_class = FileFilter

    def with_related(self, rows: QuerySet[File]) -> QuerySet[File]:
        return rows.select_related("organization")

    @extend_schema(
        parameters=[FilePlace],
        request={"application/octet-stream": OpenApiTypes.BINARY},
        responses={201: FileSerializer},
    )
    def create(self, request: Request) -> Response:
        """Upload a file. The body is its bytes."""
        place = FilePlace(data=request.query_params, context=self.get_serializer_context())
        place.is_valid(raise_exception=True)
        if request.content_type.startswith("multipart/") or "Content-Encoding" in request.headers:
            raise Invalid({"body": "Send the file's own bytes, as curl --data-binary does."})
        body = cast(IO[bytes], request._request)
        file = files.put(actor=self.user, content=body, **place.validated_data)
        return self.show(file, status=201)

    def destroy(self, request: Request, pk: str) -> Response:
        files.delete(self.get_object(), actor=self.user)
        return Response(status=204)

    @extend_schema(responses={302: None})
    @action(detail=True)
    def download(self, request: Request, pk: str) -> HttpResponseRedirect:
        """Redirects to a short-lived link."""
        return HttpResponseRedirect(files.download(self.get_object(), actor=self.user))

"""The two addresses that need no API token."""

from typing import Any

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from core.api.shapes import Input
from workflows.definition.spec import json_schema
from workflows.services import callbacks


class Open(APIView):
    authentication_classes = ()
    permission_classes = ()


class CallbackBody(Input):
    result = serializers.JSONField(required=False, allow_null=True)
    error = serializers.CharField(
        required=False, allow_null=True, allow_blank=True, help_text="If given, the attempt failed."
    )

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if attrs == {"error": ""}:  # a failure with no words, or a success with no result
            raise serializers.ValidationError({"error": "Say what failed, or give a result."})
        return attrs


class Callback(Open):
    @extend_schema(request=CallbackBody, responses={204: None})
    def post(self, request: Request, token: str) -> Response:
        """End an item whose URL answered 202. The address is its payload's `callback_url`."""
        callbacks.receive(token, **CallbackBody.read(request.data, request))
        return Response(status=204)


class DefinitionSchema(Open):
    @extend_schema(responses=OpenApiTypes.OBJECT)
    def get(self, request: Request) -> Response:
        """The JSON Schema of a workflow's definition."""
        return Response(json_schema())

import json
from typing import Any

from django_filters.filters import CharFilter
from django_filters.rest_framework.filters import BooleanFilter
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from core import access
from core.api import idempotency
from core.api.base import Creatable
from core.api.operations import operation
from core.api.shapes import Input, OwnedFilters, OwnedOutput, Reference
from core.models import Organization
from core.roles import STAFF
from workflows.api.pages import WorkflowPages
from workflows.api.runs import RunSerializer
from workflows.models import Workflow
from workflows.services import runs, schedules, workflows

DRAFT = "A draft may name tasks that are not mapped yet. It does not run."


class WorkflowSerializer(OwnedOutput[Workflow]):
    definition = serializers.SerializerMethodField()
    draft = serializers.BooleanField(source="is_draft", help_text=DRAFT)

    class Meta:
        model = Workflow
        fields = [
            *("id", "organization", "name", "definition", "version", "draft"),
            *("schedule_on", "next_slot", "created_at"),
        ]

    def get_definition(self, workflow: Workflow) -> dict[str, Any]:
        return dict(json.loads(workflow.definition_json))


class Defined(Input):
    definition = serializers.DictField(help_text="See /api/v1/workflow-schema/.")
    draft = serializers.BooleanField(default=False, help_text=DRAFT)


class NewWorkflow(Defined):
    organization = Reference(Organization, "slug")


class WorkflowChange(Defined):
    version = serializers.IntegerField(required=False, help_text="409 unless it is the latest.")


class NewRun(Input):
    params = serializers.DictField(required=False, allow_null=True)


class ScheduleSwitch(Input):
    on = serializers.BooleanField()


class WorkflowFilters(OwnedFilters):
    name = CharFilter()
    draft = BooleanFilter("is_draft")


class Workflows(Creatable[Workflow]):
    """Definitions that can be run. For analysts and admins."""

    model = Workflow
    serializer_class = WorkflowSerializer
    filterset_class = WorkflowFilters
    pagination_class = WorkflowPages
    creation = NewWorkflow

    schedule = operation(
        "schedule", schedules.switch, "Turn its schedule on or off.", ScheduleSwitch
    )

    def read(self, shape: type[Input]) -> dict[str, Any]:
        access.require(self.user, STAFF, "add or change workflows")
        return super().read(shape)

    def add(self, **fields: Any) -> Workflow:
        return workflows.create(actor=self.user, **fields)

    @extend_schema(request=WorkflowChange)
    def update(self, request: Request, pk: str) -> Response:
        """Replace the definition. Runs that have started keep their own."""
        workflow = self.get_object()
        return self.show(workflows.change(workflow, actor=self.user, **self.read(WorkflowChange)))

    @extend_schema(request=NewRun, responses={201: RunSerializer})
    @action(detail=True, methods=["post"])
    def runs(self, request: Request, pk: str) -> Response:
        """Start a run."""
        workflow = self.get_object()

        def start() -> Response:
            run = runs.start(workflow, actor=self.user, **self.read(NewRun))
            return Response(RunSerializer(run, context={"request": request}).data, status=201)

        return idempotency.once(request, start)

"""A manager's state file: a definition, with the statuses that its run has reached."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from workflows.definition.spec import MOST_WORKERS, Definition, Name, WorkerSpec


def _status(finished: str) -> BeforeValidator:
    """Finmars says both done and success of what went well."""

    def clean(written: Any) -> Any:
        if not isinstance(written, str):
            return written
        word = written.strip().lower().replace("_", "-").replace(" ", "-")
        return {"done": finished, "success": finished, "todo": "to-do"}.get(word, word)

    return BeforeValidator(clean)


class WorkerState(WorkerSpec):
    status: Annotated[
        Literal["to-do", "in-progress", "success", "error", "skip"], _status("success")
    ] = "to-do"
    state: Any = None

    @property
    def is_left_to_run(self) -> bool:
        return self.status in ("to-do", "in-progress")


class StateDefinition(Definition):
    organization: Name | None = None
    run: Name | None = None  # of a file that was copied from one of ours
    status: Annotated[
        Literal["to-do", "in-progress", "paused", "done", "error", "cancelled"], _status("done")
    ] = "to-do"
    workers: list[WorkerState] = Field(min_length=1, max_length=MOST_WORKERS)  # type: ignore[assignment]

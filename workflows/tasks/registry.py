"""The tasks that are written in Python."""

import inspect
import logging
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any, TypeVar

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from core.definitions import Spec

if TYPE_CHECKING:
    from workflows.tasks.running import RunningItem

Function = TypeVar("Function", bound=Callable[[Any], object])


@dataclass(frozen=True)
class Task:
    run: "Callable[[RunningItem], object]"
    options: type[Spec] | None = None

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.run) or "").partition("\n")[0]


TASKS: dict[str, Task] = {}


def task(name: str, *, options: type[Spec] | None = None) -> Callable[[Function], Function]:
    """Register the function that a worker with this `user_code` runs on each of its items.

    With `options`, a worker's options are checked when it is saved, and the editor has a field
    for each.
    """

    def register(function: Function) -> Function:
        if name in TASKS:
            raise ImproperlyConfigured(f"Two tasks are named {name}.")
        if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
            raise ImproperlyConfigured(f"The task {name} must be a plain function.")
        TASKS[name] = Task(function, options)
        logger = logging.getLogger(function.__module__)
        logger.setLevel(logger.level or logging.INFO)  # for the log of each attempt
        return function

    return register


def load() -> None:
    import_module("workflows.tasks.built_in")
    for entry_point in entry_points(group="bailee.tasks"):
        entry_point.load()
    for module in settings.TASK_MODULES:
        try:
            import_module(module)
        except ImportError as error:
            raise ImproperlyConfigured(f"BAILEE_TASK_MODULES names {module}: {error}.") from error

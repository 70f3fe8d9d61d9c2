"""Rows by prepared statement, for what is read once for each worker of a run."""

from typing import Any, Generic, TypeVar

import msgspec
from django.db import models

from core.statements import Statement
from workflows.models.run import Run, Worker

M = TypeVar("M", bound=models.Model)


class Loader(Generic[M]):
    """Gets one row as an instance, in a fifth of a queryset's time."""

    def __init__(self, model: type[M], condition: str) -> None:
        self._model, fields = model, model._meta.concrete_fields
        self._names = [field.attname for field in fields]
        self._is_json = [isinstance(field, models.JSONField) for field in fields]
        columns = ", ".join(f'"{field.column}"' for field in fields)
        self._select = Statement(f"SELECT {columns} FROM {model._meta.db_table} {condition}")

    def first(self, *values: Any) -> M | None:
        for row in self._select(*values):
            cells = zip(row, self._is_json, strict=True)
            decoded = [msgspec.json.decode(cell) if is_json else cell for cell, is_json in cells]
            return self._model.from_db("default", self._names, decoded)
        return None

    def get(self, *values: Any) -> M:
        if not (found := self.first(*values)):
            raise self._model.DoesNotExist  # type: ignore[attr-defined]
        return found


RUNS, WORKERS = Loader(Run, "WHERE id = $1"), Loader(Worker, "WHERE id = $1")

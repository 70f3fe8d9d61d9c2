"""The five tasks that every installation has."""

from workflows.tasks.built_in import collect, generate_state, people, report

__all__ = ["collect", "generate_state", "people", "report"]

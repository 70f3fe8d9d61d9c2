"""Workflows: ordered workers, each of which runs a task on its items."""

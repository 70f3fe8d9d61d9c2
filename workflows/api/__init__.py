"""The REST API of workflows, their runs and what their tasks are given."""

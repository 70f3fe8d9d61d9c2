"""The REST API of report types and reports."""

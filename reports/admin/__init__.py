from reports.admin import report_types, reports

__all__ = ["report_types", "reports"]

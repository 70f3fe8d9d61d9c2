from reports.models.report import Chunk, Format, Report, Status
from reports.models.report_type import ReportType

__all__ = ["Chunk", "Format", "Report", "ReportType", "Status"]

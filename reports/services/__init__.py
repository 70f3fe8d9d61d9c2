"""Each thing that a person or the system does with reports. Nothing else writes."""

from reports.services.chunks import put_chunk
from reports.services.clearing import expire, withdraw
from reports.services.endings import fail
from reports.services.requests import download, request, request_again, requeue
from reports.services.types import change_type, create_type

__all__ = [
    "change_type",
    "create_type",
    "download",
    "expire",
    "fail",
    "put_chunk",
    "request",
    "request_again",
    "requeue",
    "withdraw",
]

from core.models.base import Entity, Owned, append_only
from core.models.people import Actor, ApiToken, Organization, User
from core.models.system import AuditEntry, Email, IdempotentCall, Installation, Work

__all__ = [
    "Actor",
    "ApiToken",
    "AuditEntry",
    "Email",
    "Entity",
    "IdempotentCall",
    "Installation",
    "Organization",
    "Owned",
    "User",
    "Work",
    "append_only",
]

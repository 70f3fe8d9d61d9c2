from collections_app.admin import collections, connections, connectors, invitations

__all__ = ["collections", "connections", "connectors", "invitations"]

"""Where rows come from. An app adds a source by calling `register` from its `jobs` module."""

from reports.sources.base import Plan, Source, Unreadable, named, register, registered

__all__ = ["Plan", "Source", "Unreadable", "named", "register", "registered"]

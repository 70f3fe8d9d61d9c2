"""Where rows come from. An app adds a source by calling `register` from its `jobs` module."""

from reports.sources.base import Parts, Plan, Source, Unreadable, named, register, registered

__all__ = ["Parts", "Plan", "Source", "Unreadable", "named", "register", "registered"]

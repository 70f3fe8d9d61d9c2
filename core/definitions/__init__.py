"""Reads the YAML and JSON files that people write into pydantic models."""

from core.definitions.faults import Path
from core.definitions.files import MAX_BYTES, text_of
from core.definitions.specs import Fault, Spec, explain, parse, validate

__all__ = ["MAX_BYTES", "Fault", "Path", "Spec", "explain", "parse", "text_of", "validate"]

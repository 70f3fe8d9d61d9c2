from core.admin import people, system

__all__ = ["people", "system"]

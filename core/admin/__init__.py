from core.admin import people, system, webhooks

__all__ = ["people", "system", "webhooks"]

from workflows.admin import provisions, runs, workflows

__all__ = ["provisions", "runs", "workflows"]

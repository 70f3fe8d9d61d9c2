"""The workflow task that the benchmarks run."""

from workflows.tasks import RunningItem, task


@task("nothing")
def nothing(item: RunningItem) -> str:
    """Reads its payload, as any real task would, and returns its key."""
    return str(item.payload["item"]["key"])

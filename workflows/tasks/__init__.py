"""What the author of a task imports.

@task("download-positions")
def download(item: RunningItem) -> dict[str, int]:
    return {"rows": 12}
"""

from workflows.tasks.endings import Fail, Skip
from workflows.tasks.registry import task
from workflows.tasks.running import RunningItem

__all__ = ["Fail", "RunningItem", "Skip", "task"]

"""The kinds of work."""

FIRE = "workflow.fire"  # a workflow whose slot has come
TURN = "workflow.turn"  # a line of runs, whose next may now start
LANE = "workflow.lane"  # WORKER:NUMBER
SWEEP = "workflow.sweep"  # the folder of the file areas


def lane_of(worker_id: object, number: int | None) -> str:
    return f"{worker_id}:{number}"

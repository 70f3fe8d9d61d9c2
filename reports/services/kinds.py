"""The kinds of work. The subject of each is a report's id, but for the two that say otherwise."""

RENDER = "report.render"  # ID:LANE
COMBINE = "report.combine"
TIME_OUT = "report.time-out"
CLEAN_UP = "report.clean-up"
SWEEP = "report.sweep"  # the folder

LANES = 4  # the RQ workers that one report can keep busy; more would hold up the next report


def lanes_of(report_id: object) -> list[str]:
    return [f"{report_id}:{lane}" for lane in range(LANES)]

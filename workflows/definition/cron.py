"""The slots of a schedule.

As in Debian's cron, a time of day that the clocks skip comes when they have changed, and one that
they repeat comes once.
"""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def check(schedule: str) -> None:
    try:
        next(CronSim(_fields(schedule), datetime.now(UTC)))
    except CronSimError as error:
        raise ValueError(
            f"This is not a cron schedule: {str(error).lower()}. Give the minute, hour, day, month "
            f"and weekday, as in `0 6 * * MON`, or one of {', '.join(NICKNAMES)}."
        ) from None
    except StopIteration:
        raise ValueError("This schedule never comes round.") from None


def slot_after(schedule: str, zone: str, moment: datetime) -> datetime:
    schedule = _fields(schedule)
    # CronSim follows the clocks only for five fields, so it gives the minutes and we add seconds.
    seconds = [timedelta(seconds=int(n)) for n in sorted(CronSim(schedule, moment).seconds)]
    start = moment.astimezone(UTC) - timedelta(minutes=1)
    minutes = CronSim(" ".join(schedule.split()[-5:]), start.astimezone(ZoneInfo(zone)))
    slots = (minute.astimezone(UTC) + second for minute in minutes for second in seconds)
    return next(slot for slot in slots if slot > moment)  # in a repeated hour, the first is past


def latest_slot(schedule: str, zone: str, *, due: datetime, now: datetime) -> datetime:
    """The last slot from `due`, which is one, up to `now`."""
    reach = timedelta(seconds=1)  # doubled, so that a year of missed minutes takes few steps
    while reach < now - due and slot_after(schedule, zone, now - reach) > now:
        reach *= 2
    slot, following = due, slot_after(schedule, zone, max(due, now - reach))
    while following <= now:
        slot, following = following, slot_after(schedule, zone, following)
    return slot


def in_words(schedule: str) -> str:
    return CronSim(_fields(schedule), datetime.now(UTC)).explain()


def _fields(schedule: str) -> str:
    return NICKNAMES.get(schedule.lower(), schedule)

"""What a task raises to end in some other way than with a result."""

from core.states import StateMachine


class Fail(Exception):
    """A failure that the task foresaw: the message is the item's error, with no traceback."""

    def __init__(self, message: str, *, retry: bool = True) -> None:
        super().__init__(message)
        self.retry = retry


class Skip(Exception):
    """There is nothing to do for this item."""


class Wait(Exception):
    """Give the RQ worker back. With `on`, the task is called again once that has moved on."""

    def __init__(self, waiting: str, on: StateMachine | None = None) -> None:
        self.waiting, self.on = waiting, on

"""What a bench shares with the threads that watch it and may stop it."""

import threading
import time
from collections.abc import Callable

from dse.core.schedule import Schedule
from dse.execute.binding import Bound


class StopRequestedError(Exception):
    """Raised on all ranks of a group at once, between two samples."""


class Heartbeat:
    def __init__(self, stop_reason: Callable[[], str] = str) -> None:
        self.stop_reason = stop_reason  # Empty until this rank wants all of them to stop.
        self.between_samples: Callable[[], None] = lambda: None
        self.last_beat: float | None = None  # None while no schedule is being worked on.
        self.longest_sample = 0.0
        self._activity = ""
        self._bound: Bound | None = None
        self._may_go_on = threading.Event()
        self._may_go_on.set()

    def beat(self, activity: str, bound: Bound | None = None) -> None:
        self._may_go_on.wait()
        self._activity, self._bound, self.last_beat = activity, bound, time.monotonic()

    def rest(self) -> None:
        self._may_go_on.wait()
        self.last_beat = None

    def freeze(self) -> None:
        """Hold the bench where it is, so that a stall which ends cannot move the blame on."""
        self._may_go_on.clear()

    @property
    def schedule(self) -> Schedule | None:
        return None if self._bound is None else self._bound.schedule

    def whereabouts(self) -> tuple[int | None, str]:
        """The step that the bench is in, if any, and that in words."""
        bound = self._bound
        if bound is None or (step := bound.step) is None:
            return None, self._activity
        return step, f"step {step + 1} ({bound.schedule.steps[step]})"

    def culprit(self) -> str:
        """Where the calling thread is, or else where the work that may have started it is."""
        if self._bound is not None and (ops := self._bound.ops_at_fault()):
            return f"in {' or '.join(ops)}"
        step, where = self.whereabouts()
        return f"in {where}" if step is not None else f"while {where or 'no schedule was running'}"

"""A thread on every rank that notices hangs, and carries bad news to rank 0's journal.

Its only MPI call is the one that aborts the job.
"""

import faulthandler
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Protocol

from dse.cluster.alarms import Alarm, AlarmBox
from dse.cluster.stop import Stop
from dse.cluster.together import abort
from dse.core.schedule import Schedule
from dse.errors import STOPPED, DseError
from dse.fatal import on_death
from dse.measure.heartbeat import Heartbeat
from dse.program.loader import users_traceback

DEFAULT_HANG_SECONDS = 120.0
_TICK = 0.2
_SUSPENDED_GAP, _SUSPENDED_LOAD = 2.0, 0.25
_STOP_GRACE = 8.0
_REPORT_PATIENCE = 90.0


class FaultLog(Protocol):
    """Rank 0's hold on the journal. It is called from the watchdog's thread."""

    def interrupted(self, reason: str) -> None: ...

    def last_words(self, alarms: Sequence[Alarm]) -> str:
        """Store why the job is about to be aborted, and return what to print."""


class Wakefulness:
    """Notices that the process was suspended, as by `scontrol suspend` or gang scheduling."""

    def __init__(self) -> None:
        self._looked, self._worked = time.monotonic(), time.process_time()
        self._woke = self._looked

    def awake_since(self, now: float) -> float:
        """Call it at every tick."""
        worked, gap = time.process_time(), now - self._looked
        # An op that holds the GIL delays a tick too, but uses the processor meanwhile.
        if gap > _SUSPENDED_GAP and worked - self._worked < _SUSPENDED_LOAD * gap:
            self._woke = now
        self._looked, self._worked = now, worked
        return self._woke


class Watchdog:
    def __init__(
        self,
        box: AlarmBox,
        heartbeat: Heartbeat,
        stop: Stop,
        limit: float | None,
        fault_log: FaultLog | None,
    ) -> None:
        self._box = box
        self._rank = box.rank
        self._heartbeat = heartbeat
        self._stop = stop
        self._limit = limit
        self._fault_log = fault_log
        self._stopping_since: float | None = None
        self._wakefulness = Wakefulness()
        self._over = threading.Event()
        self._ending = threading.Lock()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """An exception, a fatal signal or an exit in the block ends the whole job."""
        thread = threading.Thread(target=self._watch, name="dse-watchdog", daemon=True)
        self._arm_last_timer()
        thread.start()
        try:
            with on_death(self._dying):
                yield
        except (Exception, SystemExit) as error:
            self._heartbeat.rest()
            alarm = Alarm("crash", self._rank, users_traceback(error))
            message = f"Rank {self._rank} raised an exception:\n{alarm.text}"
            if self._box.ranks == 1 and self._fault_log is not None:
                self._fault_log.last_words([alarm])
                raise DseError(message) from error
            print(f"dse: {message}", file=sys.stderr, flush=True)
            self._raise_alarm(alarm)
        finally:
            self._over.set()
            thread.join()
            faulthandler.cancel_dump_traceback_later()

    def _dying(self, cause: str) -> None:
        text = f"The process died of {cause} {self._heartbeat.culprit()}."
        print(f"dse: On rank {self._rank}: {text}", file=sys.stderr, flush=True)
        alarm = Alarm("crash", self._rank, text)
        if self._box.ranks == 1 and self._fault_log is not None:
            self._fault_log.last_words([alarm])
        else:
            self._raise_alarm(alarm)

    def _watch(self) -> None:
        while not self._over.is_set():
            self._stop.sleep(_TICK)
            self._arm_last_timer()
            if self._stopping_since is None and (reason := self._stop.reason()):
                self._stopping_since = time.monotonic()
                if self._fault_log is not None:
                    self._fault_log.interrupted(reason)
            heard = self._box.read() if self._fault_log and self._box.ranks > 1 else []
            if alarm := self._own_alarm() or next(iter(heard), None):
                self._raise_alarm(alarm)

    @property
    def _patience(self) -> float:
        return self._limit or max(DEFAULT_HANG_SECONDS, 20 * self._heartbeat.longest_sample)

    def _arm_last_timer(self) -> None:
        # A hang that holds the GIL stops the watchdog's thread too, but not this timer.
        with suppress(OSError, OverflowError, ValueError):
            faulthandler.dump_traceback_later(2 * self._patience + 20, exit=True, file=2)

    def _own_alarm(self) -> Alarm | None:
        beat, now = self._heartbeat.last_beat, time.monotonic()
        woke = self._wakefulness.awake_since(now)
        if beat is None:
            return None
        beat = max(beat, woke)
        stuck_since = max(beat, self._stopping_since or now)
        late = now - stuck_since > _STOP_GRACE + 2 * self._heartbeat.longest_sample
        if now - beat <= self._patience and not late:
            return None
        step, where = self._heartbeat.whereabouts()
        place = where if step is None else f"in {where}"
        text = f"no progress for {now - beat:.0f} s, {place}"
        kind, listing = "late" if late else "hang", numbered(self._heartbeat.schedule)
        return Alarm(kind, self._rank, text, step is not None, listing, self._stop.reason())

    def _raise_alarm(self, alarm: Alarm) -> None:
        self._ending.acquire()  # Never released: the first alarm ends the process.
        self._heartbeat.freeze()
        faulthandler.cancel_dump_traceback_later()
        if self._fault_log is None:
            self._box.post(alarm)
            # Rank 0 ends the job once the journal is written, unless it is lost itself.
            time.sleep(_REPORT_PATIENCE if alarm.kind == "late" else 5)
            # With no line in the journal, a hang must count as a crash to be launched again.
            status = STOPPED if alarm.kind == "late" else 1
            abort(status, "" if alarm.kind == "crash" else f"dse: rank {self._rank}: {alarm.text}")
        alarms = [alarm]
        if alarm.kind == "hang":
            time.sleep(3 * _TICK)  # The rank that is really stuck may be a tick behind.
            alarms += [heard for heard in self._box.read() if heard != alarm]
            alarms += filter(None, [self._own_alarm()] if alarm.rank else [])
        message = ""
        try:
            message = self._fault_log.last_words(alarms)
        finally:
            self._box.remove()
            abort(1 if alarm.kind == "crash" else STOPPED, message)


def numbered(schedule: Schedule | None) -> str:
    if schedule is None:
        return ""
    steps = [f"{number}. {step}" for number, step in enumerate(schedule.steps, 1)]
    steps += [f"{name} = {value}" for name, value in schedule.decisions.items()]
    return "".join(f"\n  {line}" for line in steps)

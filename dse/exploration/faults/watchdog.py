"""A thread on every rank that notices hangs, and carries bad news to rank 0's journal.

Its only MPI call is the one that aborts the job.
"""

import faulthandler
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from dse.cluster.stop import Stop
from dse.cluster.threads import alongside
from dse.cluster.together import abort
from dse.core.journal import Interrupt
from dse.errors import STOPPED, DseError
from dse.exploration.faults.alarms import Alarm, AlarmBox
from dse.exploration.faults.last_words import last_words, numbered
from dse.exploration.search import Search
from dse.fatal import on_death
from dse.measure.heartbeat import Heartbeat
from dse.program.loader import users_traceback

DEFAULT_HANG_SECONDS = 120.0
_TICK = 0.2
_SUSPENDED_GAP, _SUSPENDED_LOAD = 2.0, 0.25
_STOP_GRACE = 8.0
_REPORT_PATIENCE = 90.0


@dataclass
class Watchdog:
    box: AlarmBox
    heartbeat: Heartbeat
    stop: Stop
    limit: float | None  # Seconds with no progress.
    search: Search | None  # On rank 0.

    def __post_init__(self) -> None:
        self._stopping_since: float | None = None
        self._woke = self._looked = time.monotonic()
        self._worked = time.process_time()
        self._ending = threading.Lock()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """An exception, a fatal signal or an exit in the block ends the whole job."""
        self._arm_last_timer()
        with ExitStack() as cleanup:
            cleanup.callback(faulthandler.cancel_dump_traceback_later)
            cleanup.enter_context(alongside(self._watch, "dse-watchdog"))
            try:
                with on_death(self._dying):
                    yield
            except (Exception, SystemExit) as error:
                self.heartbeat.rest()
                text = users_traceback(error)
                message = f"Rank {self.box.rank} raised an exception:\n{text}"
                if self.box.ranks > 1:
                    print(f"dse: {message}", file=sys.stderr, flush=True)
                self._crashed(text)
                raise DseError(message) from error

    def _dying(self, cause: str) -> None:
        text = f"The process died of {cause} {self.heartbeat.culprit()}."
        print(f"dse: On rank {self.box.rank}: {text}", file=sys.stderr, flush=True)
        self._crashed(text)

    def _crashed(self, text: str) -> None:
        """Returns only on a lone rank, which has no others to abort."""
        alarm = Alarm("crash", self.box.rank, text)
        if self.search and self.box.ranks == 1:
            last_words(self.search, [alarm])
        else:
            self._raise_alarm(alarm)

    def _watch(self, over: threading.Event) -> None:
        while not over.is_set():
            self.stop.sleep(_TICK)
            self._arm_last_timer()
            if self._stopping_since is None and (reason := self.stop.reason()):
                self._stopping_since = time.monotonic()
                if self.search:
                    # The launcher may kill this process next, and that must not count as a crash.
                    self.search.write(Interrupt(reason))
            heard = self.box.read() if self.search and self.box.ranks > 1 else []
            if alarm := self._own_alarm() or next(iter(heard), None):
                self._raise_alarm(alarm)

    def _awake_since(self, now: float) -> float:
        """When the process last woke from being suspended, as by `scontrol suspend`."""
        worked, gap = time.process_time(), now - self._looked
        # An op that holds the GIL delays a tick too, but uses the processor meanwhile.
        if gap > _SUSPENDED_GAP and worked - self._worked < _SUSPENDED_LOAD * gap:
            self._woke = now
        self._looked, self._worked = now, worked
        return self._woke

    @property
    def _patience(self) -> float:
        return self.limit or max(DEFAULT_HANG_SECONDS, 20 * self.heartbeat.longest_sample)

    def _arm_last_timer(self) -> None:
        # A hang that holds the GIL stops the watchdog's thread too, but not this timer.
        with suppress(OSError, OverflowError, ValueError):
            faulthandler.dump_traceback_later(2 * self._patience + 20, exit=True, file=2)

    def _own_alarm(self) -> Alarm | None:
        beat, now = self.heartbeat.last_beat, time.monotonic()
        woke = self._awake_since(now)
        if beat is None:
            return None
        beat = max(beat, woke)
        stuck_since = max(beat, self._stopping_since or now)
        late = now - stuck_since > _STOP_GRACE + 2 * self.heartbeat.longest_sample
        if now - beat <= self._patience and not late:
            return None
        step, where = self.heartbeat.whereabouts()
        place = where if step is None else f"in {where}"
        text = f"no progress for {now - beat:.0f} s, {place}"
        kind, listing = "late" if late else "hang", numbered(self.heartbeat.schedule)
        return Alarm(kind, self.box.rank, text, step is not None, listing, self.stop.reason())

    def _raise_alarm(self, alarm: Alarm) -> None:
        self._ending.acquire()  # Never released: the first alarm ends the process.
        self.heartbeat.freeze()
        faulthandler.cancel_dump_traceback_later()
        if self.search is None:
            self.box.post(alarm)
            # Rank 0 ends the job once the journal is written, unless it is lost itself.
            time.sleep(_REPORT_PATIENCE if alarm.kind == "late" else 5)
            # With no line in the journal, a hang must count as a crash to be launched again.
            status = STOPPED if alarm.kind == "late" else 1
            told = alarm.kind == "crash"  # It was printed as it happened.
            abort(status, "" if told else f"dse: rank {self.box.rank}: {alarm.text}")
        alarms = [alarm]
        if alarm.kind == "hang":
            time.sleep(3 * _TICK)  # The rank that is really stuck may be a tick behind.
            alarms += [heard for heard in self.box.read() if heard != alarm]
            alarms += filter(None, [self._own_alarm()] if alarm.rank else [])
        message = ""
        try:
            message = last_words(self.search, alarms)
        finally:
            self.box.close()
            abort(1 if alarm.kind == "crash" else STOPPED, message)

"""Hand out proposals to groups of ranks and take in their results.

Rank 0 times schedules too, and no MPI call may disturb a sample. So it answers the other groups
between two samples, from a stock of proposals. While the costly search refills that stock, a
thread answers in its place. Only one of the two answers at a time, so they need no lock.
"""

import math
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from dse import mpi
from dse.cluster.threads import alongside
from dse.cluster.together import abort
from dse.core.drift import disagreements
from dse.core.trial import Proposal, Retime, Trial
from dse.exploration.search import Search

_TAG = 2
_POLL_SECONDS = 0.004
_PAUSE_MARGIN = 2


def stock_size(others: int, trials: int, seconds: float, longest_pause: float) -> int:
    """How many proposals to hold for `others` groups, after so many trials in so many seconds.

    Enough to outlast a pause of the search, as when it refits. But a proposal knows nothing of
    the trials that end while it is in stock, so the stock stays small beside those done.
    """
    if not others:
        return 0
    needed = math.ceil(_PAUSE_MARGIN * longest_pause * trials / max(seconds, 1e-3))
    return max(2 * others, min(needed, trials // 5))


class Dispatcher:
    """On rank 0."""

    def __init__(self, search: Search, comm: mpi.Comm, attach: Callable[[], None]) -> None:
        """`attach` gives a thread the device's context, which a CUDA-aware MPI needs."""
        self.others = 0  # How many other groups are being served.
        self._search = search
        self._comm = comm
        self._attach = attach
        self._waiting: deque[tuple[int, int]] = deque()  # Each a rank and its group.
        self._stock: deque[Proposal] = deque()
        self._sold_out = False
        self._opened, self._finished, self._longest_pause = time.monotonic(), 0, 0.0
        self._compared = False

    def take(self, group: int) -> Proposal | None:
        while True:
            self.restock(1)
            proposal = self._hand_out(group)
            # Another group may have taken the last one in between.
            if proposal is not None or self._sold_out or self._search.stop.reason():
                return proposal

    def finish(self, proposal: Proposal, trial: Trial, group: int) -> None:
        self._finished += 1
        self._search.finish(proposal, trial, group)

    def retimed(self, retime: Retime) -> None:
        self._search.retimed(retime)
        if not self._compared:
            self._compared = True
            for sentence in disagreements(self._search.record, self._search.journal.part):
                self._search.display.say(f"warning: {sentence}")

    def leave(self, stop_reason: str) -> None:
        self.others -= 1
        self._search.stop.request(stop_reason)

    def restock(self, extra: int = 0) -> None:
        """Main thread only, and never during a sample."""
        self._serve()
        elapsed = time.monotonic() - self._opened
        wanted = stock_size(self.others, self._finished, elapsed, self._longest_pause)
        # Bounded, or groups that are quicker than the search would keep rank 0 here for ever.
        missing = wanted + extra - len(self._stock)
        if missing <= 0 or (self._sold_out and self.others):
            return
        with alongside(self._stand_in, "dse-dispatch") if self.others else nullcontext():
            for _ in range(missing):
                began = time.monotonic()
                proposal = self._search.propose()
                self._longest_pause = max(self._longest_pause, time.monotonic() - began)
                if proposal is None:
                    self._sold_out = True
                    break
                self._stock.append(proposal)
        self._serve()

    def serve_until_all_leave(self) -> None:
        while self.others:
            self.restock()
            time.sleep(_POLL_SECONDS)

    def _stand_in(self, over: threading.Event) -> None:
        """Serve from a thread, while the main one searches and makes no MPI call."""
        try:
            self._attach()
            while not over.wait(_POLL_SECONDS):
                self._serve()
        except Exception:
            abort(1, f"dse: rank 0 failed:\n{traceback.format_exc()}")

    def _hand_out(self, group: int) -> Proposal | None:
        if not self._stock or self._search.stop.reason():
            return None
        proposal = self._stock.popleft()
        self._search.start(proposal, group)
        return proposal

    def _serve(self) -> None:
        if not self.others:
            return
        # Some libraries need one call to take a message in, and another to show it.
        while message := self._comm.improbe(tag=_TAG) or self._comm.improbe(tag=_TAG):
            request, *arguments = message.recv()
            if request == "take":
                self._waiting.append(tuple(arguments))
            else:
                getattr(self, request)(*arguments)
        while self._waiting:
            closed = self._sold_out or self._search.stop.reason()
            proposal = self._hand_out(self._waiting[0][1])
            if proposal is None and not closed:
                break
            self._comm.send(proposal, dest=self._waiting.popleft()[0], tag=_TAG)


class RemoteDispatch:
    """On the leader of any other group."""

    def __init__(self, comm: mpi.Comm) -> None:
        self._comm = comm
        self._sent: list[Any] = []

    def take(self, group: int) -> Proposal | None:
        self._send("take", self._comm.Get_rank(), group)
        mpi.idle_until(lambda: self._comm.iprobe(source=0, tag=_TAG))
        proposal: Proposal | None = self._comm.recv(source=0, tag=_TAG)
        self._flush()
        return proposal

    def finish(self, proposal: Proposal, trial: Trial, group: int) -> None:
        self._send("finish", proposal, trial, group)

    def retimed(self, retime: Retime) -> None:
        self._send("retimed", retime)

    def leave(self, stop_reason: str) -> None:
        self._send("leave", stop_reason)
        self._flush()

    def _send(self, *request: Any) -> None:
        # Not waited for, so that rank 0 finds a result and the next request in one look.
        self._sent.append(self._comm.isend(request, dest=0, tag=_TAG))

    def _flush(self) -> None:
        while self._sent:
            mpi.idle_until(self._sent.pop().Test)


Dispatch = Dispatcher | RemoteDispatch  # What a group's leader sees.

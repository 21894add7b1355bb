"""Reasons to stop early: a signal, the time limit, or the end of the Slurm allocation."""

import math
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import FrameType

from dse.cluster.threads import alongside
from dse.errors import STOPPED, InputError
from dse.inputs.parsing import parse_duration

SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2)
_SET_UP_GRACE = 8.0


class Stop:
    """Any thread may ask for a stop. The first reason given is the one kept."""

    def __init__(self, owns_process: bool) -> None:
        self._owns_process = owns_process  # If not, as in a notebook, it must never just exit.
        self._reason = ""
        self._deadline = (math.inf, "")  # The earliest, with its reason.
        self._signal_pipe: int | None = None
        self._first_interrupt: float | None = None

    def reason(self) -> str:
        deadline, reason = self._deadline
        if time.monotonic() >= deadline:
            self.request(reason)
        return self._reason

    def request(self, reason: str) -> None:
        self._reason = self._reason or reason

    def after(self, seconds: float | None, reason: str) -> None:
        if seconds is not None:
            self._deadline = min(self._deadline, (time.monotonic() + seconds, reason))

    def before_allocation_ends(self, left: float | None) -> None:
        """Inside a Slurm job, stop early enough to write the report."""
        if left is not None:
            reserve = min(120.0, max(15.0, left / 20))
            self.after(left - reserve, "the Slurm allocation is about to end")

    def sleep(self, seconds: float) -> None:
        """For a helper thread: signals reach it even while the main thread is inside MPI."""
        if self._signal_pipe is None:
            time.sleep(seconds)
        elif select.select([self._signal_pipe], [], [], seconds)[0]:
            for number in os.read(self._signal_pipe, 64):
                if number in SIGNALS:
                    self.request(f"{signal.Signals(number).name} was received")

    @contextmanager
    def on_signals(self) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        self._signal_pipe, inlet = os.pipe()
        os.set_blocking(inlet, False)
        earlier_inlet = signal.set_wakeup_fd(inlet, warn_on_full_buffer=False)
        try:
            with handling_signals(self._handle):
                yield
        finally:
            signal.set_wakeup_fd(earlier_inlet)
            os.close(inlet)
            os.close(self._signal_pipe)
            self._signal_pipe = None

    def cutting_short(self) -> AbstractContextManager[None]:
        """For set-up, which never looks for a stop and has nothing to save."""

        def watch(over: threading.Event) -> None:
            while not (over.is_set() or self.reason()):
                self.sleep(0.05)
            if not over.wait(_SET_UP_GRACE):
                message = f"dse: stopped while building the program, since {self.reason()}."
                print(message, file=sys.stderr, flush=True)
                os._exit(STOPPED)

        return alongside(watch, "dse-set-up") if self._owns_process else nullcontext()

    def _handle(self, number: int, _: FrameType | None) -> None:
        self.request(f"{signal.Signals(number).name} was received")
        if number == signal.SIGINT:
            # One Ctrl-C can arrive twice, from the terminal and from the launcher.
            self._first_interrupt = self._first_interrupt or time.monotonic()
            if time.monotonic() - self._first_interrupt > 1:
                if not self._owns_process:
                    raise KeyboardInterrupt
                os._exit(STOPPED)


@contextmanager
def handling_signals(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    """Python lets only the main thread do this, so elsewhere it does nothing."""
    allowed = threading.current_thread() is threading.main_thread()
    earlier = {number: signal.signal(number, handler) for number in SIGNALS if allowed}
    try:
        yield
    finally:
        for number, previous in earlier.items():
            signal.signal(number, signal.SIG_DFL if previous is None else previous)


def allocation_left() -> float | None:
    """Seconds, inside a Slurm job."""
    job = os.environ.get("SLURM_JOB_ID", "")
    if not job.isdecimal():
        return None
    # The controller knows of later changes to the limit, which the environment does not.
    try:
        query = ["squeue", "--noheader", "--jobs", job, "--format", "%A %L"]
        answer = subprocess.run(query, capture_output=True, text=True, timeout=10, check=True)
        # The id of an array's last task names the whole array too.
        return parse_duration(dict(map(str.split, answer.stdout.strip().splitlines()))[job])
    except (OSError, subprocess.SubprocessError, InputError, KeyError, ValueError):
        end = os.environ.get("SLURM_JOB_END_TIME", "")
        return int(end) - time.time() if end.isdecimal() and int(end) else None

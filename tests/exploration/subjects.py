"""Small programs that misbehave on purpose."""

import ctypes
import os
import sys
import threading
import time
import traceback
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import dse
from dse import mpi
from dse.cluster import stop
from dse.execute.binding import Bound
from dse.exploration.faults.watchdog import DEFAULT_HANG_SECONDS, Watchdog
from dse.measure import bench
from tests.exploration.runs import lines

TRAP = ("c", "a", "b")


def _impatient_only_while(condition):
    """A test's --hang-timeout is so short that compiling, or a busy machine, would exceed it."""
    given = Watchdog._patience.fget
    Watchdog._patience = property(lambda dog: given(dog) if condition() else DEFAULT_HANG_SECONDS)


def _some_thread_is_in(function):
    stacks = map(traceback.walk_stack, sys._current_frames().values())
    return any(frame.f_code.co_name == function for stack in stacks for frame, _ in stack)


def trap(
    comm,
    action: str = "none",
    victim: int = 0,
    always: bool = False,
    pause: float = 0.0,
    ops: str = "abc",
    marker: str = "",
):
    """Host ops in any order, then an exchange. On one rank, the order TRAP sets off `action`."""
    p = dse.Program("trap")
    rank, size = comm.Get_rank(), comm.Get_size()
    seen = []
    if marker:  # Through it, the victim's peers learn of the hang too.
        Path(marker).unlink(missing_ok=True)
        _impatient_only_while(Path(marker).exists)
    else:
        _impatient_only_while(lambda: _some_thread_is_in("_spring"))

    def note(out, name):
        seen.append(name)
        out[0] = ord(name)

    def gather(*buffers):
        *parts, out = buffers
        out[0] = sum(part[0] for part in parts)
        sprung = rank == victim and (always or tuple(seen) == TRAP)
        seen.clear()
        time.sleep(pause)
        if sprung:
            _spring(action, out, marker)

    parts = [p.buffer(f"from_{name}", 1, host=True) for name in ops]
    out, into = p.buffer("out", 1, host=True), p.buffer("into", 1, host=True)
    for name, part in zip(ops, parts, strict=True):
        p.host(name, note, writes=part, args=(name,))
    p.host("gather", gather, reads=parts, writes=out)
    p.wait(*p.exchange(out, into, to=(rank + 1) % size, source=(rank - 1) % size))
    p.order("post_send", "post_recv", "wait_recv", "wait_send")
    p.expect(into, float(sum(map(ord, ops))))
    p.workspace(*parts, out)
    return p


def _spring(action, out, marker=""):
    if marker:
        Path(marker).touch()
    ACTIONS[action](out)


def _raise(out):
    raise ZeroDivisionError("the trap was sprung")


ACTIONS = {
    "none": lambda out: None,
    "hang": lambda out: time.sleep(3600),
    "raise": _raise,
    "segfault": lambda out: ctypes.string_at(0),
    "exit": lambda out: sys.exit(0),
    "wrong": lambda out: out.fill(-1),
}


def sleeper(comm, ops: int = 6, seconds: float = 0.002):
    """Independent sleeps. Their time is exact, and SLOWDOWN times as long on SLOW_RANK or all."""
    p = dse.Program("sleeper")
    rank, run = str(mpi.api().COMM_WORLD.Get_rank()), Bound.run
    is_slow = os.environ.get("SLOW_RANK", rank) == rank
    slowdown = float(os.environ.get("SLOWDOWN", 1)) if is_slow else 1

    def timed_exactly(bound, iterations=1):
        run(bound, iterations)
        return iterations * ops * seconds * slowdown

    def nap(out):
        time.sleep(seconds)
        out[0] = 1

    Bound.run = timed_exactly
    for index in range(ops):
        out = p.buffer(f"out{index}", 1, host=True)
        p.host(f"nap{index}", nap, writes=out)
        p.expect(out, 1.0)
    return p


def shared_out(comm, folder: str):
    """Groups of one rank. None ends its second trial before all have begun one."""
    world, enough = mpi.api().COMM_WORLD, bench.enough

    def enough_and_fair(samples, spent):
        begun = Counter(line["group"] for line in lines(Path(folder), "start"))
        is_ahead = begun[world.Get_rank()] >= 2 and len(begun) < world.Get_size()
        return enough(samples, spent) and not is_ahead

    bench.enough = enough_and_fair
    return sleeper(comm)


def overruns(comm, folder: str, leap: float):
    """With the first trial, the clock that deadlines go by leaps ahead by so many seconds."""

    def monotonic():
        return time.monotonic() + (leap if lines(Path(folder), "trial") else 0)

    stop.time = SimpleNamespace(monotonic=monotonic, time=time.time, sleep=time.sleep)
    return sleeper(comm)


def stalls(comm):
    """The stall ends just after the watchdog has noticed it."""

    def stall(out):
        while not _some_thread_is_in("_raise_alarm"):
            time.sleep(0.01)
        time.sleep(0.01)

    ACTIONS["stall"] = stall
    return trap(comm, "stall", always=True, ops="abcde")


def dozes(comm, marker: str):
    """One schedule stands still until the watchdog has twice seen `awake` beside the marker."""
    asked, two_looks = [], 4  # In each look, it asks twice how long to wait.

    def has_just_woken():
        if Path(marker).with_name("awake").exists():
            asked.append(True)
        return 0 < len(asked) <= two_looks

    def doze(out):
        while len(asked) <= two_looks:
            time.sleep(0.01)

    ACTIONS["doze"] = doze
    program = trap(comm, "doze", marker=marker)
    _impatient_only_while(has_just_woken)
    return program


def hangs_in_the_play_off(comm):
    def hang(out):
        if _some_thread_is_in("race"):
            _spring("hang", out)

    _impatient_only_while(lambda: _some_thread_is_in("_spring"))
    p = dse.Program("flaky")
    out = p.buffer("out", 1, host=True)
    p.host("fill", lambda out: out.fill(1), writes=out)
    p.host("hang", hang, updates=out)
    return p


def never_built(comm):
    time.sleep(3600)


def fails_in_set_up(comm):
    if comm.Get_rank() == 1:
        np.zeros(3).reshape(2)
    return trap(comm)


def spins(comm):
    """A compiled op that never returns."""
    import numba

    @numba.njit
    def spin(out):
        out[0] = 1
        while out[0] > 0:
            out[0] = np.random.random() + 1  # noqa: NPY002  (The only kind that Numba sets up.)

    p, cell = dse.Program("spins"), np.zeros(1)
    p.host("spin", spin, writes=p.borrow("out", cell, host=True, scratch=True))
    _impatient_only_while(lambda: cell[0] >= 1)
    return p


def alone_with_mpi(comm):
    """Prints the thread level, and fails if the thread that serves groups outlives the search."""

    def look(out):
        assert "dse-dispatch" not in [thread.name for thread in threading.enumerate()]

    levels = {mpi.api().THREAD_FUNNELED: "funneled", mpi.api().THREAD_SERIALIZED: "serialized"}
    print(f"[{levels.get(mpi.api().Query_thread())}]", flush=True)
    ACTIONS["look"] = look
    return trap(comm, "look", always=True, ops="abcd")

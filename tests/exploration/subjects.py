"""Small programs that misbehave on purpose."""

import ctypes
import os
import sys
import threading
import time
import traceback
from pathlib import Path

import numpy as np

import dse

TRAP = ("c", "a", "b")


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
            if marker:
                Path(marker).touch()
            ACTIONS[action](out)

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


class _Machine:
    """Stands for the hardware, which is no part of a program's fingerprint."""

    slowdown = 1.0

    def __getstate__(self):
        return None


def sleeper(comm, ops: int = 6, seconds: float = 0.002):
    """Independent sleeps. SLOWDOWN stretches them, on the job's rank SLOW_RANK or on all."""
    from dse import mpi

    p = dse.Program("sleeper")
    machine, slow_rank = _Machine(), os.environ.get("SLOW_RANK")
    if slow_rank is None or int(slow_rank) == mpi.api().COMM_WORLD.Get_rank():
        machine.slowdown = float(os.environ.get("SLOWDOWN", 1))

    def nap(out):
        time.sleep(seconds * machine.slowdown)
        out[0] = 1

    for index in range(ops):
        out = p.buffer(f"out{index}", 1, host=True)
        p.host(f"nap{index}", nap, writes=out)
        p.expect(out, 1.0)
    return p


def _some_thread_is_in(function):
    stacks = map(traceback.walk_stack, sys._current_frames().values())
    return any(frame.f_code.co_name == function for stack in stacks for frame, _ in stack)


def stalls(comm):
    """The stall ends just after the watchdog has noticed it."""

    def stall(out):
        while not _some_thread_is_in("_raise_alarm"):
            time.sleep(0.01)
        time.sleep(0.01)

    ACTIONS["stall"] = stall
    return trap(comm, "stall", always=True, ops="abcde")


def dozes(comm, marker: str):
    """One schedule makes no progress until a file named `awake` appears beside the marker."""

    def doze(out):
        while not Path(marker).with_name("awake").exists():
            time.sleep(0.01)

    ACTIONS["doze"] = doze
    return trap(comm, "doze", marker=marker)


def hangs_in_the_play_off(comm):
    def hang(out):
        if _some_thread_is_in("race"):
            time.sleep(3600)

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

    p = dse.Program("spins")
    p.host("spin", spin, writes=p.buffer("out", 1, host=True))
    return p


def alone_with_mpi(comm):
    """Prints the thread level, and fails if the thread that serves groups outlives the search."""
    from dse import mpi

    def look(out):
        assert "dse-dispatch" not in [thread.name for thread in threading.enumerate()]

    levels = {mpi.api().THREAD_FUNNELED: "funneled", mpi.api().THREAD_SERIALIZED: "serialized"}
    print(f"[{levels.get(mpi.api().Query_thread())}]", flush=True)
    ACTIONS["look"] = look
    return trap(comm, "look", always=True, ops="abcd")

"""Start explorations of the test programs, and look into their folders."""

import json
import os
import signal
import time
from contextlib import suppress
from pathlib import Path

from tests.jobs import DSE, TIMEOUT, finish

SUBJECTS = Path(__file__).with_name("subjects.py")


def explore(function, out, *flags, strategy="exhaustive", **settings):
    sets = [f"--set={name}={value}" for name, value in settings.items()]
    program = f"{SUBJECTS}:{function}"
    return [*DSE, "explore", program, "--out", out, "--strategy", strategy, *sets, *flags]


def lines(folder, kind):
    """Read with no help from dse, as a user's script would."""
    path = folder / "trials.jsonl"
    whole = path.read_text().split("\n")[:-1] if path.exists() else []
    return [entry for entry in map(json.loads, whole) if entry["kind"] == kind]


def order(trial):
    return tuple(step["op"] for step in trial["steps"] if "op" in step)


def snapshot(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}


def wait_for(condition, process, timeout=TIMEOUT):
    deadline = time.monotonic() + timeout
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline, "the job made no progress"
        time.sleep(0.005)


def descendants(pid):
    """Process ids below one that a test started."""
    found = []
    with suppress(OSError):  # Threads and processes come and go.
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in map(int, listing.read_text().split()):
                found += [child, *descendants(child)]
    return found


def is_live_rank(pid):
    with suppress(OSError):
        program = Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")[0]
        return b"python" in program.rpartition(b"/")[2]
    return False


def ranks_of(process):
    return sorted(filter(is_live_rank, descendants(process.pid)))


def kill(pid, process):
    """Kill one process of a job, and see all of its ranks gone."""
    ranks = ranks_of(process)
    os.kill(pid, signal.SIGKILL)
    assert finish(process).returncode != 0
    deadline = time.monotonic() + 30
    while any(map(is_live_rank, ranks)):
        assert time.monotonic() < deadline, "the ranks outlived their job"
        time.sleep(0.02)

"""What the scenarios share. They run under mpirun, on the double or on a GPU alike."""

import json
import os
import random
import sys
from contextlib import contextmanager
from pathlib import Path

from dse import mpi
from dse.execute.backends.choose import choose_backend, choose_executor
from dse.execute.binding import Binder
from dse.measure.bench import LiveBench
from dse.measure.heartbeat import Heartbeat
from dse.program.loader import load_program
from dse.program.planning.plan import finish
from dse.program.ranks.agreement import agree
from dse.space.generated import GeneratedSpace

# Small, since the double runs every thread on the host. The odd ones leave work empty.
CASES = {
    "spmv": ("spmv", {"rows": 101, "tune": True}),
    "spmv with long rows": ("spmv", {"rows": 150, "per_row": 200, "tune": True}),
    "spmv with no neighbours": ("spmv", {"rows": 9, "half_width": 0, "tune": True}),
    "spmv with an empty rank": ("spmv", {"rows": 1, "tune": True}),
    "halo": ("halo", {"size": 7}),
    "halo with 26 neighbours": ("halo", {"size": 3, "neighbours": 26}),
    "halo with no interior": ("halo", {"size": 1}),
    "cg": ("cg", {"rows": 601, "per_row": 3, "tune": True}),
    "cg with an empty rank": ("cg", {"rows": 1}),
    "pipeline": ("pipeline", {"window_kib": 72, "max_chunks": 4}),
    "pipeline with a filter": (
        "pipeline",
        {"window_kib": 144, "max_chunks": 2, "keep": 0.6, "host_share": True},
    ),
    "jacobi": ("jacobi", {"size": 5}),
    "transpose": ("transpose", {"size": 8, "fields": 2}),
    "transpose with an empty rank": ("transpose", {"size": 1, "fields": 1}),
    "train": ("train", {"layers": 4, "width": 17, "batch": 5, "noise": 0.1}),
    "lookup": ("lookup", {"rows": 64, "width": 5, "batch": 70, "lifetime": 3}),
}


def world():
    return mpi.api().COMM_WORLD


def executor(name=None):
    return choose_executor(name or os.environ.get("EXECUTOR", "native"))


def bundled(case):
    name, settings = CASES[case]
    return load_program(name)(world(), **settings)


@contextmanager
def bench_of(program, staging="all", name=None):
    """A bench on the cuda backend, and the program's space on three streams."""
    backend = choose_backend("cuda", world(), executor(name)).backend
    plan = agree(finish(program() if callable(program) else program, staging, world()), world())
    space = GeneratedSpace(plan.structure, 3)
    binder = Binder(plan, backend, world())
    yield LiveBench(binder, world(), Heartbeat()), space
    binder.close()
    backend.close()


def varied_schedules(space, count):
    """Random schedules, alike on all ranks. The first take each decision's values in turn."""
    rng = random.Random(0)
    widest = max((len(each.values) for each in space.structure.decisions), default=0)
    for turn in range(count):

        def choose(fork, turn=turn):
            in_turn = fork.kind == "decide" and turn < widest
            return turn % len(fork.options) if in_turn else rng.randrange(len(fork.options))

        yield space.follow(choose)


def report(outcomes):
    """Write every rank's outcomes to the file that the command line names."""
    everyone = world().gather(outcomes)
    if everyone:
        by_name = {name: [each[name] for each in everyone] for name in outcomes}
        Path(sys.argv[1]).write_text(
            json.dumps(by_name, default=abs)
        )  # JSON has no complex numbers.

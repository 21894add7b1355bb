"""The share of a trial that goes to checking, and the memory that the checks hold.

mpirun -n 2 python benchmarks/checking.py [PROGRAM [KEY=VALUE ...]]

With no program it takes that of `make demo`. The search's and the report's time is left out of
"the rest", so the share of a whole run is smaller.
"""

import random
import sys
import tracemalloc
from collections.abc import Callable
from time import perf_counter
from typing import Any

from dse import mpi
from dse.execute.binding import Binder
from dse.exploration.baselines import answer_key
from dse.exploration.building import build_on
from dse.exploration.options import ProgramOptions
from dse.inputs.parsing import parse_settings
from dse.measure.bench import LiveBench
from dse.measure.checking.checker import Checker
from dse.measure.heartbeat import Heartbeat
from dse.space.base import draw
from dse.space.generated import GeneratedSpace

TRIALS = 150


def main(program: str, *settings: str) -> None:
    world = mpi.api().COMM_WORLD
    built, chosen = build_on(ProgramOptions(program, parse_settings(settings)), world, world)
    written, space = answer_key(built.plan), GeneratedSpace(built.plan.structure, 2)
    binder = Binder(built.plan, chosen.backend, world)
    bench, rng, checking = LiveBench(binder, world, written, Heartbeat()), random.Random(0), [0.0]

    def timed(method: Callable[..., str]) -> Callable[..., str]:
        def call(*arguments: Any) -> str:
            began = perf_counter()
            found = method(*arguments)
            checking[0] += perf_counter() - began
            return found

        return call

    for owner, name in ((bench, "check"), (Checker, "after_timing"), (Checker, "caveat")):
        setattr(owner, name, timed(getattr(owner, name)))
    began = perf_counter()
    trials = [bench.measure(draw(space, rng), written) for _ in range(TRIALS)]
    total, spent = perf_counter() - began, checking[0]
    assert all(trial.status == "ok" for trial in trials)
    binder.close()

    binder = Binder(built.plan, chosen.backend, world)
    bench = LiveBench(binder, world, written, Heartbeat())
    bound = bench.bind(written)
    tracemalloc.start()
    for _ in range(20):
        assert not bench.check(bound) and not bench.checker.after_timing(bound)
    kept, peak = tracemalloc.get_traced_memory()
    buffers = sum(each.buffer.nbytes for each in built.plan.draft.buffers)
    binder.close()
    if world.Get_rank() == 0:
        print(program, *settings, f"({TRIALS} trials, measured on {chosen.backend.name})")
        print(f"checking: {spent:.2f} s, {spent / (total - spent):.1%} on top of the rest")
        print(
            f"host memory over the buffers': {kept / buffers:.2f} kept, {peak / buffers:.2f} peak"
        )


if __name__ == "__main__":
    main(*sys.argv[1:] or ("spmv", "rows=15000"))

"""The time and the memory that checking takes.

mpirun -n 2 python benchmarks/checking.py [PROGRAM [KEY=VALUE ...]]
python benchmarks/checking.py --ops 2000

The first form gives the checks' share of 150 trials, by default of the demo's program. The search
and the report are left out, so their share of a whole run is smaller. The second gives the time of
all checks before the first trial, for DAGs of several shapes.
"""

import random
import sys
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from time import perf_counter, process_time
from typing import Any

import numpy as np

import dse
from dse import mpi
from dse.execute.binding import Binder
from dse.exploration.building import build_on
from dse.exploration.options import Options
from dse.inputs.parsing import parse_settings
from dse.measure.bench import LiveBench
from dse.measure.heartbeat import Heartbeat
from dse.space.base import draw
from dse.space.encoding import arrange
from dse.space.generated import GeneratedSpace

TRIALS, CELLS, WIDTH = 150, 1000, 40
SHAPES = ("independent", "parts of one buffer", "chains with workspaces", "random layers")


def many_ops(comm: Any, shape: str, ops: int) -> dse.Program:
    def add(first: Any, second: Any, out: Any, *work: Any) -> None:
        np.add(first, second, out=out)
        for each in work:
            each[:] = out

    p, pick = dse.Program("many_ops"), random.Random(0)
    x, whole = p.input("x", np.linspace(1, 2, CELLS)), p.buffer("whole", (ops, CELLS))
    workspaces, outputs = np.zeros((WIDTH, CELLS)), list[dse.Buffer]()
    for op in range(ops):
        reads, args = [x, x], []
        if shape == "chains with workspaces":
            reads[1], args = outputs[op - WIDTH] if op >= WIDTH else x, [workspaces[op % WIDTH]]
        if shape == "random layers" and op >= WIDTH:
            reads = pick.sample(outputs[op - op % WIDTH - WIDTH : op - op % WIDTH], 2)
        if shape == "parts of one buffer":
            outputs.append(whole.part(str(op), slice(op, op + 1)))
        else:
            outputs.append(p.buffer(f"y{op}", CELLS))
        p.kernel(f"op{op}", add, reads=reads, writes=outputs[-1], args=args)
    return p


@contextmanager
def bench_of(options: Options) -> Iterator[tuple[LiveBench, GeneratedSpace]]:
    world = mpi.api().COMM_WORLD
    built, chosen = build_on(options, world, world)
    with closing(chosen.backend), closing(Binder(built.plan, chosen.backend, world)) as binder:
        yield LiveBench(binder, world, Heartbeat()), GeneratedSpace(built.plan.structure, 2)


def memory_of(options: Options) -> str:
    with bench_of(options) as (bench, space):
        bound = bench.bind(arrange(space))
        tracemalloc.start()
        for _ in range(3):
            assert not bench.check(bound)
        kept, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        buffers = sum(each.nbytes for each in bench.binder.memory)
    return f"host memory over the buffers': {kept / buffers:.2f} kept, {peak / buffers:.2f} peak"


def share_of_trials(options: Options) -> str:
    spent: list[float] = []

    def timed(method: Callable[..., str]) -> Callable[..., str]:
        def call(*arguments: Any) -> str:
            began, count = perf_counter(), len(spent)
            found = method(*arguments)
            spent[count:] = [perf_counter() - began]  # It may have called the other.
            return found

        return call

    with bench_of(options) as (bench, space):
        for name in ("before_timing", "after_timing"):
            setattr(bench.checker, name, timed(getattr(bench.checker, name)))
        rng, written, began = random.Random(0), arrange(space), perf_counter()
        trials = [bench.measure(draw(space, rng), written) for _ in range(TRIALS)]
        rest = perf_counter() - began - sum(spent)
        assert all(trial.status == "ok" for trial in trials)
        return (
            f"{TRIALS} trials, measured on {bench.binder.backend.name}. Checking: "
            f"{sum(spent):.2f} s ({spent[0]:.2f} s of it before the first trial), "
            f"{sum(spent) / rest:.1%} on top of the rest"
        )


def first_check(options: Options) -> str:
    with bench_of(options) as (bench, space):
        bound = bench.bind(arrange(space))
        began, used = perf_counter(), process_time()
        assert not bench.check(bound)
        return (
            f"{perf_counter() - began:.1f} s ({process_time() - used:.1f} s of processor time), "
            f"measured on {bench.binder.backend.name}"
        )


def main(program: str, *settings: str) -> None:
    if program == "--ops":
        for shape in SHAPES:
            options = Options(many_ops, {"shape": shape, "ops": int(settings[0])})
            print(f"{shape}: {first_check(options)}", flush=True)
        lines = [memory_of(Options(many_ops, {**options.settings, "shape": SHAPES[0]}))]
    else:
        options = Options(program, parse_settings(settings))
        lines = [share_of_trials(options), memory_of(options)]
    if mpi.api().COMM_WORLD.Get_rank() == 0:
        print(*lines, sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:] or ("spmv", "rows=15000"))

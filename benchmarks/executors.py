"""The Python executor over the native one, on the same schedules of SpMV, in interleaved rounds.

mpirun -n 2 python benchmarks/executors.py [--backend cpu|cuda] [--rows 200]
"""

import argparse
import random
from contextlib import ExitStack, closing

import numpy as np

from dse import mpi
from dse.execute.binding import Binder
from dse.exploration.building import build_on
from dse.exploration.options import Options
from dse.measure.bench import LiveBench
from dse.measure.heartbeat import Heartbeat
from dse.space.base import draw
from dse.space.encoding import arrange
from dse.space.generated import GeneratedSpace

BATCH, RANDOM_SCHEDULES = 50, 15


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=100)
    given = parser.parse_args()
    mpi.ask_for_threads("funneled")
    comm, rivals = mpi.api().COMM_WORLD, []
    with ExitStack() as stack:
        for executor in ("python", "native"):
            options = Options(
                "spmv", {"rows": given.rows}, backend=given.backend, executor=executor
            )
            built, chosen = build_on(options, comm, comm)
            stack.callback(chosen.backend.close)
            binder = stack.enter_context(closing(Binder(built.plan, chosen.backend, comm.Dup())))
            space, rng = GeneratedSpace(built.plan.structure, 2), random.Random(0)
            schedules = [arrange(space), *(draw(space, rng) for _ in range(RANDOM_SCHEDULES))]
            bench = LiveBench(binder, comm, Heartbeat())
            rivals.append((bench, [bench.bind(schedule) for schedule in schedules]))
            if problem := next(filter(None, map(bench.check, rivals[-1][1])), ""):
                raise SystemExit(f"The {executor} executor gives a wrong answer. {problem}")
        rounds = [
            [[bench.sample(bound, BATCH)[0] for bound in bounds] for bench, bounds in rivals]
            for _ in range(given.rounds)
        ]
    python, native = np.quantile(rounds, 0.1, axis=0) * 1e6
    ratios = python / native
    if comm.Get_rank() == 0:
        print(
            f"SpMV, {given.rows:,} rows, {comm.Get_size()} ranks, measured on the "
            f"{chosen.backend.name} backend. As written: Python {python[0]:.1f} µs, native "
            f"{native[0]:.1f} µs, ratio {ratios[0]:.2f}. Over {len(ratios)} schedules: median "
            f"ratio {np.median(ratios):.2f}, from {ratios.min():.2f} to {ratios.max():.2f}."
        )


if __name__ == "__main__":
    main()

"""A bound schedule against a hand-written function that makes the same calls.

mpirun -n 2 python benchmarks/overhead.py [--backend cpu|cuda]
"""

import argparse
from time import perf_counter

import numpy as np

from dse import mpi
from dse.execute.binding import Binder
from dse.exploration.building import build_on
from dse.exploration.options import Options
from dse.space.generated import GeneratedSpace
from dse.space.keys import arrange


def by_hand(binder, schedule):
    """SpMV with y_local on a stream of its own, as one straight-line function."""
    backend, statements = binder.backend, binder.plan.active(())
    op = {
        step.op: binder.bind_op(statements[step.op], step.stream or 0, {})
        for step in schedule.steps
        if step.op
    }
    pack, post_send, post_recv, y_local = (
        op[n] for n in ("pack", "post_send", "post_recv", "y_local")
    )
    wait_recv, y_remote, y_sum, wait_send = (
        op[n] for n in ("wait_recv", "y_remote", "y_sum", "wait_send")
    )
    record_pack, await_pack = backend.record(0, 0), backend.wait(0, None)
    record_local, await_local = backend.record(1, 1), backend.wait(1, 0)
    record_sum, await_sum = backend.record(2, 0), backend.wait(2, None)

    def run(iterations):
        for _ in range(iterations):
            pack()
            record_pack()
            await_pack()
            post_send()
            post_recv()
            y_local()
            wait_recv()
            y_remote()
            record_local()
            await_local()
            y_sum()
            wait_send()
            record_sum()
            await_sum()

    return run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--rounds", type=int, default=400)
    arguments = parser.parse_args()
    comm, batch = mpi.api().COMM_WORLD, 10
    for rows in (100, 15_000):
        options = Options("spmv", {"rows": rows}, backend=arguments.backend)
        built, chosen = build_on(options, comm, comm)
        if built.plan.staging == "all":
            raise SystemExit("The hand-written function needs a CUDA-aware MPI, or --backend cpu.")
        binder = Binder(built.plan, chosen.backend, comm)
        schedule = arrange(GeneratedSpace(built.plan.structure, 2), streams={"y_local": 1})
        rivals = [binder.bind(schedule).run, by_hand(binder, schedule)]
        times = [[], []]
        for turn in range(2 * arguments.rounds):
            which = (turn + turn // 2) % 2  # Each goes first in half of the rounds.
            comm.Barrier()
            start = perf_counter()
            rivals[which](batch)
            times[which].append(comm.allreduce(perf_counter() - start, mpi.api().MAX) / batch)
        bound, hand = np.quantile(times, 0.1, axis=1)
        if comm.Get_rank() == 0:
            print(
                f"{rows:>6} rows: bound {bound * 1e6:.1f} µs, by hand {hand * 1e6:.1f} µs, ratio "
                f"{bound / hand:.3f} (measured on the {chosen.backend.name} backend)"
            )
        binder.close()
        chosen.backend.close()


if __name__ == "__main__":
    main()

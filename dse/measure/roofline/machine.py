"""The machine's bandwidth and peak arithmetic, and each op's time alone, outside any timer."""

import math
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any

import numpy as np

from dse.core.place import Place, core_share
from dse.core.schedule import Schedule
from dse.measure.ranks import Ranks
from dse.measure.roofline.loads import MIB, CpuLoads, GpuLoads, Load
from dse.measure.roofline.ops import time_ops
from dse.program.buffers import whole

_ROUNDS = 3
_MAX_THREADS = 64  # NumPy's OpenBLAS is built for no more callers at once.
_Rates = np.ndarray[Any, Any]  # By round, then by rank.


def measure_roofline(bench: Ranks, schedule: Schedule, places: Sequence[Place]) -> dict[str, Any]:
    """Collective. `places` are those of `bench.comm`, by rank. The result is plain JSON.

    `bandwidth` (bytes/s) and `flops` (float64 flop/s) are the slowest rank's while all ranks work.
    Main memory is no roof for data that stays in a cache, so `bandwidth` is the highest of
    `memory_bandwidth`, the bandwidth on `working_set` bytes (the size of the schedule's buffers)
    and, if a kernel beats both, the bandwidth on as much as that kernel moves.

    Raises TrialFailedError on every rank if one cannot spare even 1 MiB, or bind the schedule.
    """
    from threadpoolctl import threadpool_limits

    comm, statements = bench.comm, bench.plan.active(schedule.choices)
    used = {whole(buffer) for each in statements.values() for buffer in each.reads + each.writes}
    on_gpu = bench.backend.name == "cuda"
    working_set = max(comm.allgather(sum(b.nbytes for b in used if not (on_gpu and b.host))))
    threads = min(_MAX_THREADS, math.ceil(core_share(places[comm.Get_rank()], places)))
    with ThreadPoolExecutor(threads, "dse-roofline") as pool:
        loads = _prepare(bench, pool, threads)
        sizes = [
            f"{min(comm.allgather(loads.nbytes)) / MIB:.0f} MiB a rank",
            f"the program's own {working_set / MIB:,.2f} MiB",
        ]
        # The ops go first, since the loads turn the program's data out of the caches.
        ops = time_ops(bench, schedule, loads.hold)
        kernels = [op for op in ops if statements[op["name"]].op.kind == "kernel"]
        with threadpool_limits(1, "blas"):
            memory = _rates(bench, loads.memory(loads.nbytes))
            bandwidth = np.vstack([memory, _rates(bench, loads.memory(working_set))])
            fastest = max(kernels, key=_bandwidth_of, default=None)
            if fastest and _bandwidth_of(fastest) > _slowest(bandwidth):
                nearer = _rates(bench, loads.memory(int(fastest["bytes"])))
                bandwidth = np.vstack([bandwidth, nearer])
                sizes.append(f"the {fastest['bytes'] / MIB:,.2f} MiB of {fastest['name']}")
            flops = _rates(bench, loads.arithmetic())
    rates = {"bandwidth": bandwidth, "memory_bandwidth": memory, "flops": flops}

    def totals(ranks: list[int]) -> dict[str, float]:
        return {key: float(each[:, ranks].sum(axis=1).max()) for key, each in rates.items()}

    return {
        **{key: _slowest(each) for key, each in rates.items()},
        "working_set": working_set,
        "method": (
            f"Measured on the {bench.backend.name} backend with all ranks at once: "
            f"{loads.method}. Data may stay in a cache, so the bandwidth is the highest of "
            f"those on {', '.join(sizes[:-1])} and {sizes[-1]}."
        ),
        "domains": [
            {"name": name, "ranks": ranks, **totals(ranks)}
            for name, ranks in domains(places).items()
        ],
        "ops": ops,
    }


def domains(places: Sequence[Place]) -> dict[str, list[int]]:
    """The ranks that draw on each GPU or NUMA node."""
    ranks = defaultdict(list)
    unbound = {place.host for place in places if place.numa is None}
    for rank, place in enumerate(places):
        if "pci" in place.device:
            part = f"{place.device['name']} {place.device['pci']}"
        else:
            part = "all NUMA nodes" if place.host in unbound else f"NUMA node {place.numa}"
        ranks[f"{place.host}, {part}"].append(rank)
    return dict(ranks)


def _bandwidth_of(op: dict[str, Any]) -> float:
    return float(op["bytes"] or 0) / op["seconds"] if op["seconds"] > 0 else 0.0


def _prepare(bench: Ranks, pool: Executor, threads: int) -> CpuLoads | GpuLoads:
    bench.heartbeat.beat("preparing the roofline")
    problem = ""
    try:
        loads = GpuLoads(bench.backend) if bench.backend.name == "cuda" else CpuLoads(pool, threads)
        # A GPU's kernels are compiled and loaded now, while a failure can still be agreed on.
        loads.memory(loads.nbytes)
    except Exception as error:
        problem = f"the roofline cannot be measured. {type(error).__name__}: {error}"
    bench.fail_together(problem)
    return loads


def _rates(bench: Ranks, loads: Sequence[Load]) -> _Rates:
    rates = []
    for load in list(loads) * _ROUNDS:
        bench.heartbeat.beat("measuring the roofline")
        bench.comm.Barrier()
        rates.append(load())
    return np.array(bench.comm.allgather(rates)).T


def _slowest(rates: _Rates) -> float:
    # Interference only ever lowers a rate, so the best round counts.
    return float(rates.min(axis=1).max())

"""The machine's bandwidth and peak arithmetic, and each op's time alone, outside any timer."""

import math
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from dse.core.place import Place, core_share
from dse.core.schedule import Schedule
from dse.measure.bench import LiveBench, TrialFailedError
from dse.measure.roofline.loads import MIB, CpuLoads, GpuLoads, Load
from dse.measure.roofline.ops import time_ops
from dse.program.buffers import whole

_ROUNDS = 3
_MAX_THREADS = 64  # NumPy's OpenBLAS is built for no more callers at once.
_Rates = np.ndarray[Any, Any]  # By round, then by rank.


class _Loads(NamedTuple):
    source: CpuLoads | GpuLoads
    memory: list[Load]
    resident: list[Load]  # On no more data than the program has, which may fit in a cache.
    arithmetic: list[Load]


def measure_roofline(
    bench: LiveBench, schedule: Schedule, places: Sequence[Place]
) -> dict[str, Any]:
    """Collective. `places` are those of `bench.comm`, by rank. The result is plain JSON.

    `bandwidth` (bytes/s) and `flops` (float64 flop/s) are the slowest rank's while all ranks work.
    Main memory is no roof for data that stays in a cache, so `bandwidth` is the highest of
    `memory_bandwidth`, the bandwidth on `working_set` bytes (the size of the schedule's buffers)
    and, if a kernel beats both, the bandwidth on as much as that kernel moves.

    Raises TrialFailedError on every rank if one cannot spare even 1 MiB, or bind the schedule.
    """
    from threadpoolctl import threadpool_limits

    comm = bench.comm
    bound = bench.bind(schedule)
    working_set = max(comm.allgather(_working_set(bench, schedule)))
    threads = min(_MAX_THREADS, math.ceil(core_share(places[comm.Get_rank()], places)))
    with ThreadPoolExecutor(threads, "dse-roofline") as pool:
        loads = _prepare(bench, pool, threads, working_set)
        # The ops go first, since the loads turn the program's data out of the caches.
        ops = time_ops(bench, bound, loads.source.hold)
        with threadpool_limits(1, "blas"):
            memory = _rates(bench, loads.memory)
            bandwidth = np.vstack([memory, _rates(bench, loads.resident)])
            cached = _cached_kernel(bench, schedule, ops, _slowest(bandwidth))
            if cached:
                nearer = loads.source.memory(min(int(cached["bytes"]), loads.source.nbytes))
                bandwidth = np.vstack([bandwidth, _rates(bench, nearer)])
            flops = _rates(bench, loads.arithmetic)
    smallest = min(comm.allgather(loads.source.nbytes))
    sizes = [f"{smallest / MIB:.0f} MiB a rank", f"the program's own {working_set / MIB:,.2f} MiB"]
    if cached:
        sizes.append(f"the {cached['bytes'] / MIB:,.2f} MiB of {cached['name']}")
    return {
        "bandwidth": _slowest(bandwidth),
        "memory_bandwidth": _slowest(memory),
        "working_set": working_set,
        "flops": _slowest(flops),
        "method": (
            f"Measured on the {bench.binder.backend.name} backend with all ranks at once: "
            f"{loads.source.method}. Data may stay in a cache, so the bandwidth is the highest of "
            f"those on {', '.join(sizes[:-1])} and {sizes[-1]}."
        ),
        "domains": [
            {
                "name": name,
                "ranks": ranks,
                "bandwidth": float(bandwidth[:, ranks].sum(axis=1).max()),
                "memory_bandwidth": float(memory[:, ranks].sum(axis=1).max()),
                "flops": float(flops[:, ranks].sum(axis=1).max()),
            }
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


def _working_set(bench: LiveBench, schedule: Schedule) -> int:
    statements = bench.binder.plan.active(schedule.choices).values()
    used = {whole(buffer) for each in statements for buffer in each.reads + each.writes}
    on_gpu = bench.binder.backend.name == "cuda"
    return sum(buffer.nbytes for buffer in used if not (on_gpu and buffer.host))


def _cached_kernel(
    bench: LiveBench, schedule: Schedule, ops: list[dict[str, Any]], bandwidth: float
) -> dict[str, Any] | None:
    """The kernel that is furthest above `bandwidth`, if any is."""
    kinds = {op.name: op.kind for op in bench.binder.plan.structure.active_ops(schedule.choices)}
    above = (
        op
        for op in ops
        if kinds[op["name"]] == "kernel" and (op["bytes"] or 0) > bandwidth * op["seconds"] > 0
    )
    return max(above, key=lambda op: op["bytes"] / op["seconds"], default=None)


def _prepare(bench: LiveBench, pool: Executor, threads: int, working_set: int) -> _Loads:
    bench.heartbeat.beat("preparing the roofline")
    backend = bench.binder.backend
    problem = ""
    try:
        source = GpuLoads(backend) if backend.name == "cuda" else CpuLoads(pool, threads)
        resident = source.memory(min(working_set, source.nbytes))
        loads = _Loads(source, source.memory(source.nbytes), resident, source.arithmetic())
    except Exception as error:
        problem = f"{type(error).__name__}: {error}"
    for rank, text in enumerate(bench.comm.allgather(problem)):
        if text:
            raise TrialFailedError(f"The roofline cannot be measured on rank {rank}. {text}")
    return loads


def _rates(bench: LiveBench, loads: Sequence[Load]) -> _Rates:
    rates = []
    for load in list(loads) * _ROUNDS:
        bench.heartbeat.beat("measuring the roofline")
        bench.comm.Barrier()
        rates.append(load())
    return np.array(bench.comm.allgather(rates)).T


def _slowest(rates: _Rates) -> float:
    # Interference only ever lowers a rate, so the best round counts.
    return float(rates.min(axis=1).max())

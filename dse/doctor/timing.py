"""The clock, the noise and the cost of a launch, measured the way trials are."""

from time import perf_counter_ns
from typing import Any, NamedTuple

import numpy as np

from dse import mpi
from dse.core.statistic import estimate
from dse.doctor.sheet import Sheet
from dse.execute.backends.base import Backend, Work
from dse.measure.sampling import SAMPLE_SECONDS, SETTLED_SAMPLES, TIGHT, batch_size
from dse.program.buffers import to_numpy
from dse.program.kernels import Call, CudaSource, Kernel

_TRIALS = 10
_LAUNCHES = 100
_NOISY = 0.05
_SLOW_LAUNCH = 25e-6
_SOURCE = """extern "C" __global__ void scale(const double* x, double* y, int count, float by) {
  if (threadIdx.x < count) y[threadIdx.x] = by * x[threadIdx.x];
}"""


class Timing(NamedTuple):
    tick: float  # The least step seen between two readings of the clock.
    launch: float  # The host's time to launch a small kernel.
    round_trip: float  # To launch one, record an event and wait for it.
    noise: float  # How much longer the slowest of some identical trials is than the fastest.
    wrong: bool = False  # The kernel did not compute what its arguments asked for.


def check_timing(sheet: Sheet, comm: mpi.Comm, backend: Backend) -> None:
    sheet.heading(f"Timing, measured on the {backend.name} backend (the worst rank's)")
    everyones = comm.allgather(_measure(comm, backend))
    timing = Timing(*map(max, zip(*everyones, strict=True)))
    sheet.fact("clock", f"{timing.tick * 1e9:,.0f} ns between two readings")
    sheet.fact("noise", f"{timing.noise:.1%} from fastest to slowest of {_TRIALS} identical trials")
    sheet.fact("launch", f"{timing.launch * 1e6:,.2f} µs for a small kernel with four arguments")
    sheet.fact("launch and wait", f"{timing.round_trip * 1e6:,.1f} µs")
    for problem in timing_problems(timing, backend.name):
        sheet.problem(problem)


def _measure(comm: mpi.Comm, backend: Backend) -> Timing:
    from dse.compiled import jit

    def trial(calls: list[Call], repeats: int = 1) -> float:
        loop, samples = backend.executor.loop(calls), []
        comm.Barrier()
        for _ in range(SETTLED_SAMPLES):
            samples.append(loop.run(repeats) / repeats)
            backend.drain()
        return estimate(samples)[0]

    values = np.arange(1.0, 9)
    x, y = backend.adopt(values, host=False), backend.adopt(np.zeros(8), host=False)
    source, target = (backend.adopt(np.ones(2**17), host=False) for _ in range(2))
    backend.drain()
    kernel = Kernel(jit(_scale), CudaSource(_SOURCE, "scale"))
    launch = backend.launch(Work(kernel, (x, y, 8, 3.0), 8, 32), 0)
    assert launch is not None
    copy, wait = backend.copy(source, target, 0), [backend.record(0, 0), backend.wait(0, None)]
    copies = batch_size(trial([copy] * 10 + wait) / 10)
    alike = [trial([copy] * copies + wait) for _ in range(_TRIALS)]
    return Timing(
        tick=min(_tick() for _ in range(20)),
        launch=trial([launch], _LAUNCHES),
        round_trip=trial([launch, *wait], _LAUNCHES),
        noise=max(alike) / min(alike) - 1,
        wrong=not np.array_equal(to_numpy(y), 3 * values),
    )


def _scale(x: Any, y: Any, count: int, by: float) -> None:
    for i in range(count):
        y[i] = by * x[i]


def timing_problems(timing: Timing, backend: str) -> list[str]:
    problems = []
    if timing.wrong:
        problems.append(
            "A kernel with arguments gave a wrong answer. Try `dse explore --executor python`, and "
            "check that CuPy matches the CUDA driver."
        )
    if timing.tick > TIGHT * SAMPLE_SECONDS:
        problems.append(
            "The clock is too coarse for samples of a millisecond. Ask the site for a faster "
            "clock source, such as tsc, or explore a larger problem."
        )
    if timing.noise > _NOISY:
        problems.append(
            f"Schedules that differ by less than {timing.noise:.0%} cannot be told apart here "
            f"(measured on the {backend} backend). Use idle nodes (in Slurm, --exclusive), and "
            f"give each rank cores of its own."
        )
    if timing.launch > _SLOW_LAUNCH:
        problems.append(
            "Launches are slow here, so they would decide the rules about short kernels. Turn off "
            "profilers and CUDA_LAUNCH_BLOCKING, or explore a larger problem."
        )
    return problems


def _tick() -> float:
    first = perf_counter_ns()
    while (later := perf_counter_ns()) == first:
        pass
    return (later - first) / 1e9

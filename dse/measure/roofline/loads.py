"""Work of a known size that keeps one rank's memory, or its arithmetic units, fully busy."""

import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from dse.execute.backends.base import Backend, Work
from dse.program.buffers import Array
from dse.program.kernels import Call, CudaSource, Kernel

MIB = 2**20
_WINDOW_SECONDS = 0.008
_FLOAT = np.dtype(np.float64)

# Works for a fixed time, so that ranks which start together end together, and returns its rate.
Load = Callable[[], float]


class CpuLoads:
    """NumPy and BLAS on `threads` threads, each with arrays of its own."""

    method = "NumPy's add and dot for bandwidth, and BLAS's dgemm, on all of each rank's cores"
    _ORDER = 256

    def __init__(self, pool: Executor, threads: int) -> None:
        self._pool = pool
        nbytes = max(96 * MIB // threads, 16 * MIB)

        # Each thread fills its own arrays, which puts their pages on its NUMA node.
        def pair(_: int) -> Array:
            return allocate_at_most(nbytes, lambda size: np.ones((2, size // 16)))

        self._pairs = list(pool.map(pair, range(threads)))
        self._matrices = np.ones((threads, 3, self._ORDER, self._ORDER))
        self.nbytes = sum(each.nbytes for each in self._pairs)

    def memory(self, nbytes: int) -> list[Load]:
        """On so many bytes, or on all that it has."""
        count = max(1, nbytes // 16 // len(self._pairs))
        updates, scans = [], []
        for pair in self._pairs:
            a, b = pair[:, :count]
            updates.append((partial(np.add, a, b, b), 24 * a.size))
            scans.append((partial(np.dot, a, b), 16 * a.size))
        return [partial(_rate, updates, self._pool.map), partial(_rate, scans, self._pool.map)]

    def arithmetic(self) -> list[Load]:
        products = [(partial(np.matmul, *each), 2 * self._ORDER**3) for each in self._matrices]
        return [partial(_rate, products, self._pool.map)]

    def hold(self) -> None:
        """Nothing to do: a launch on the cpu backend costs little beside a kernel."""


class GpuLoads:
    """The kernels of loads.cu, on stream 0."""

    method = "streaming kernels for bandwidth, and multiply-adds without tensor cores"
    _THREADS, _BLOCK, _QUEUED = 2**18, 256, 8

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._code = Path(__file__).with_name("loads.cu").read_text()
        self._pair = allocate_at_most(
            512 * MIB, lambda size: backend.allocate((2, size // 16), _FLOAT, host=False)
        )
        self._pair.fill(1)
        backend.drain()
        self.nbytes: int = self._pair.nbytes
        self._hold = self._launch("multiply_add", 1, self._pair, 0.5, 1, 8192)

    def memory(self, nbytes: int) -> list[Load]:
        a, b = (row[: max(1, nbytes // 16)] for row in self._pair)
        # One pass over a small array would time the launch.
        passes = min(1024, max(1, 64 * MIB // (16 * a.size)))
        threads = min(a.size, self._THREADS)
        arguments = a, b, a.size, passes
        return [
            self._load(self._launch("update", threads, *arguments), 24 * a.size * passes),
            self._load(self._launch("scan", threads, *arguments), 16 * a.size * passes),
        ]

    def arithmetic(self) -> list[Load]:
        count, rounds = 8 * self._THREADS, 256
        launch = self._launch("multiply_add", count, self._pair, 0.5, count, rounds)
        return [self._load(launch, 16 * count * rounds)]

    def hold(self) -> None:
        """Keep stream 0 busy for a moment, so that what is launched next waits in its queue."""
        self._hold()

    def _launch(self, function: str, threads: int, *arguments: Any) -> Call:
        kernel = Kernel(cuda=CudaSource(self._code, function))
        launch = self._backend.launch(Work(kernel, arguments, threads, self._BLOCK), 0)
        assert launch is not None
        return launch

    def _load(self, launch: Call, amount: int) -> Load:
        def batch() -> None:
            for _ in range(self._QUEUED):
                launch()
            self._backend.drain()

        return partial(_rate, [(batch, self._QUEUED * amount)], map)


def allocate_at_most(nbytes: int, allocate: Callable[[int], Array]) -> Array:
    """Halve the request until it fits, down to 1 MiB."""
    for _ in range(max(0, math.floor(math.log2(nbytes / MIB)))):
        try:
            return allocate(nbytes)
        except MemoryError:
            nbytes //= 2
    return allocate(nbytes)


def _rate(work: Sequence[tuple[Call, int]], spread: Callable[..., Iterable[int]]) -> float:
    """Repeat each call, given with the amount that it does. `spread` maps them to threads."""
    start = perf_counter()

    def repeat(call: Call, amount: int) -> int:
        done = 0
        while not done or perf_counter() - start < _WINDOW_SECONDS:
            call()
            done += amount
        return done

    return sum(spread(repeat, *zip(*work, strict=True))) / (perf_counter() - start)

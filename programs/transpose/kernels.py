"""A radix-2 FFT of each line of a chunk, from any layout to any other."""

from pathlib import Path
from typing import Any

import numpy as np

import dse
from dse.programs.compiled import compiled

SOURCE = Path(__file__).with_name("kernels.cu").read_text()
BLOCK = 256
MAX_SIZE = 4096  # A line must fit in a block's shared memory.


def fft(size: int) -> dse.Kernel:
    def prepare(source: Any, take: Any, put: Any, roots: Any, target: Any, *shape: int) -> Any:
        line = np.empty(size, complex)
        return _fft.prepare(
            source.reshape(-1), take, put, roots, target.reshape(-1), line, shape[0], shape[1]
        )

    return dse.Kernel(dse.Prepared(prepare), dse.CudaSource(SOURCE, "fft", shared_bytes=16 * size))


@compiled
def _fft(
    source: Any, take: Any, put: Any, roots: Any, target: Any, line: Any, fields: int, lines: int
) -> None:
    size = len(line)
    for number in range(fields * lines):
        f, n = divmod(number, lines)
        mirrored = 0  # j with its bits in reverse.
        for j in range(size):
            line[mirrored] = source[take[0, j] + f * take[1, j] + n * take[2, j]]
            bit = size // 2
            while mirrored & bit:
                mirrored, bit = mirrored ^ bit, bit // 2
            mirrored |= bit
        half = 1
        while half < size:
            for k in range(half):
                root = roots[k * (size // (2 * half))]
                for j in range(k, size, 2 * half):
                    odd = root * line[j + half]
                    line[j], line[j + half] = line[j] + odd, line[j] - odd
            half *= 2
        for j in range(size):
            target[put[0, j] + f * put[1, j] + n * put[2, j]] = line[j]

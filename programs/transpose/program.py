"""The 2-D FFT of some square fields. A rank has rows of each, and ends with columns of each.

A chunk is some of the fields, so one chunk can travel while others are transformed. The FFT reads
and writes the alltoall's buffers itself, so no op packs or unpacks.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

import dse
from dse.programs.transpose.kernels import BLOCK, MAX_SIZE, fft
from dse.programs.values import check_range

MAX_CHUNKS = 16
_GOOD_CHUNK = 2**20  # Bytes. Much less, and a chunk's launches and latencies begin to show.


def transpose(comm: Any, size: int = 256, fields: int = 8) -> dse.Program:
    """2-D FFTs of some complex fields of size^2 points, each split over the ranks."""
    check_range("size", size, 1, MAX_SIZE)
    check_range("fields", fields, 1, 4096)
    if size & (size - 1):
        raise dse.InputError(f"size must be a power of two, not {size}.")
    bounds = size * np.arange(comm.size + 1) // comm.size
    shares, mine = np.diff(bounds), slice(*bounds[comm.rank : comm.rank + 2])
    lines = int(shares[comm.rank])
    rows, reference = np.empty((2, fields, lines, size), complex)
    for f in range(fields):
        field = np.random.default_rng(f).uniform(-1, 1, (size, 2 * size)).view(complex)
        rows[f], reference[f] = field[mine], np.fft.fft2(field).T[mine]

    p = dse.Program("transpose")
    x, roots = p.inputs(x=rows, roots=np.exp(-2j * np.pi * np.arange(size // 2) / size))
    out, arrived, y = (p.buffer(name, x.shape, complex) for name in ("out", "arrived", "y"))
    p.workspace(out, arrived)  # Each number of chunks lays them out in its own way.
    kernel = fft(size)

    def transform(group: str, i: int, source: Any, target: Any, layouts: Any) -> None:
        p.kernel(
            f"{group}_{i}",
            kernel,
            reads=(source, *layouts, roots),
            writes=target,
            args=source.shape,
            threads=source.shape[0] * lines * BLOCK,
            flops=5 * source.size * np.log2(size),
            bytes=2 * source.nbytes,
            group=group,
        )

    counts = [count for count in range(1, MAX_CHUNKS + 1) if fields % count == 0]
    for count in p.alternatives("the number of chunks", counts):
        each = fields // count
        plain, sent, received = p.inputs(**_layouts(bounds, lines, each))
        runs = each * lines * shares
        for i in range(count):
            a, b, c, d = (
                buffer.part(f"{i} of {count}", slice(i * each, (i + 1) * each))
                for buffer in (x, out, arrived, y)
            )
            transform("fft_rows", i, a, b, (plain, sent))
            p.wait(p.alltoallv(b, c, runs, runs, name=str(i)))
            transform("fft_columns", i, c, d, (received, plain))
    p.expect(y, reference, rtol=0, atol=1e-12 * size)

    share = 16 * fields * size**2 / comm.size
    count = max(count for count in counts if count == 1 or share / count >= _GOOD_CHUNK)
    p.baseline(_expert(count), {"the number of chunks": count})
    return p


vars(transpose)["cuda_defaults"] = {"size": 2048}  # Too large for a GPU's cache.


def _expert(count: int) -> Iterator[Any]:
    """Keep the network busy: post each chunk once it is ready, and finish each as it arrives."""
    yield from [(f"fft_rows_{i}", 0) for i in range(count)]
    yield from [f"post_alltoallv_{i}" for i in range(count)]
    for i in range(count):
        yield from [f"wait_alltoallv_{i}", (f"fft_columns_{i}", 0)]


def _layouts(bounds: Any, lines: int, fields: int) -> dict[str, Any]:
    """For each point of a line: its place in a chunk, and the steps to the next field and line.

    An alltoall has a run for each rank, of fields x the sender's rows x the receiver's columns.
    """
    size, shares = bounds[-1], np.diff(bounds)
    point, first, share = np.arange(size), np.repeat(bounds[:-1], shares), np.repeat(shares, shares)
    run = first * fields * lines
    layouts = {
        "plain": (point, lines * size, size),
        "sent": (run + point - first, lines * share, share),
        "received": (run + (point - first) * lines, lines * share, 1),
    }
    return {name: np.stack(np.broadcast_arrays(*each)) for name, each in layouts.items()}

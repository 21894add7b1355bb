"""The filter, the transform and the reduction of a chunk. None allocates an array while it runs."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import dse
from dse.programs.compiled import compiled

SOURCE = Path(__file__).with_name("kernels.cu").read_text()


def transform(coefficients: Any, words: Any, values: Any, count: int, degree: int) -> None:
    np.multiply(words, coefficients[0], out=values)
    for k in range(1, degree):
        values += coefficients[k]
        values *= words


def _reduce(values: Any, sums: Any, count: int, lanes: int) -> None:
    rest = count % lanes
    np.add.reduce(values[: count - rest].reshape(-1, lanes), axis=0, out=sums)
    sums[:rest] += values[count - rest :]


@compiled
def _sift(
    afresh: bool,
    coefficients: Any,
    words: Any,
    rest: Any,
    kept: Any,
    count: int,
    room: int,
    lanes: int,
    degree: int,
    keep: float,
) -> None:
    """Compact the words that pass into `kept`, and pad it with zeros, which add nothing to a sum.

    A copy's size is fixed, and the data's is not. So what finds no room is summed here, in `rest`.
    """
    for lane in range(lanes):
        place, total = lane, 0.0 if afresh else rest[lane]
        for i in range(lane, count, lanes):
            if abs(words[i] * 2.0**-63) > keep:
                continue
            if place < room:
                kept[place] = words[i]
                place += lanes
            else:
                value = 0.0
                for k in range(degree):
                    value = (value + coefficients[k]) * words[i]
                total += value
        kept[place:room:lanes] = 0
        rest[lane] = total


HOST_SIFT = dse.Prepared(partial(_sift.prepare, False))
SIFT = dse.Kernel(dse.Prepared(partial(_sift.prepare, True)), dse.CudaSource(SOURCE, "sift"))
TRANSFORM = dse.Kernel(transform, dse.CudaSource(SOURCE, "transform"))
REDUCE = dse.Kernel(_reduce, dse.CudaSource(SOURCE, "reduce"))

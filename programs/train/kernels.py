"""The kernels of `train`. A delta is the loss's gradient by a layer's sums, before its ReLU."""

import math
from typing import Any

import numpy as np

from dse.programs.compiled import kernel

_TILE = 16


def tiled(rows: int, columns: int) -> int:
    """The threads that a product of this shape takes on a GPU."""
    return math.ceil(rows / _TILE) * math.ceil(columns / _TILE) * _TILE**2


@kernel
def forward(a: Any, weights: Any, out: Any, batch: int, width: int) -> None:
    for b in range(batch):
        out[b] = 0
        for i in range(width):
            factor = a[b, i]
            if factor:
                for j in range(width):
                    out[b, j] += factor * weights[0, i, j]
        for j in range(width):
            out[b, j] = max(out[b, j], 0.0)


@kernel
def gradient(a: Any, delta: Any, gradients: Any, batch: int, width: int) -> None:
    for b in range(batch):
        for i in range(width):
            factor = a[b, i]
            if factor:
                for j in range(width):
                    gradients[0, i, j] += factor * delta[b, j]


@kernel
def backward(a: Any, delta: Any, weights: Any, earlier: Any, batch: int, width: int) -> None:
    for b in range(batch):
        for i in range(width):
            total = 0.0
            for j in range(width if a[b, i] else 0):
                total += delta[b, j] * weights[0, i, j]
            earlier[b, i] = total


@kernel
def loss(a: Any, y: Any, delta: Any, size: int, scale: float) -> None:
    for i in range(size):
        delta.flat[i] = scale * (a.flat[i] - y.flat[i]) if a.flat[i] else 0.0


@kernel
def begin(step: Any, gradients: Any, size: int) -> None:
    step[0] += 1
    gradients[:] = 0


@kernel
def add_noise(step: Any, gradients: Any, size: int, spread: float, key: int) -> None:
    def mixed(z: Any) -> Any:
        z = z * np.uint64(0x9E3779B97F4A7C15)
        z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
        return z ^ z >> np.uint64(31)

    first = mixed(np.uint64(key)) + np.uint64(step[0] * size)
    for i in range(size):
        high, low = divmod(mixed(first + np.uint64(i)), np.uint64(2**32))
        radius = math.sqrt(-2 * math.log((high + 1.0) / 2**32))
        gradients.flat[i] += spread * radius * math.cos(2 * math.pi * low / 2**32)


@kernel
def descend(gradients: Any, weights: Any, size: int, rate: float) -> None:
    for i in range(size):
        weights.flat[i] -= rate * gradients.flat[i]

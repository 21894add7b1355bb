"""What a step must give, in plain NumPy."""

import math
from typing import Any

import numpy as np


def serial_gradients(weights: Any, x: Any, y: Any) -> Any:
    """Of the mean squared error over one batch."""
    activations = [x]
    for layer in weights:
        activations.append(np.maximum(activations[-1] @ layer, 0))
    gradients, delta = np.empty_like(weights), 2 * (activations[-1] - y) / y.size
    for n in reversed(range(len(weights))):
        delta = delta * (activations[n + 1] > 0)
        gradients[n], delta = activations[n].T @ delta, delta @ weights[n].T
    return gradients


def gaussian(key: int, step: int, shape: tuple[int, ...]) -> Any:
    """Each value depends on its place alone, so that any number of threads draws the same."""

    def mixed(z: Any) -> Any:  # SplitMix64, by Steele, Lea and Flood.
        z = z * np.uint64(0x9E3779B97F4A7C15)
        z = (z ^ z >> 30) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ z >> 27) * np.uint64(0x94D049BB133111EB)
        return z ^ z >> 31

    size = math.prod(shape)
    places = np.arange(step * size, (step + 1) * size, dtype=np.uint64)
    high, low = np.divmod(mixed(mixed(np.array([key], np.uint64)) + places), 2**32)
    radius = np.sqrt(-2 * np.log((high + 1) / 2**32))  # The method of Box and Muller.
    return (radius * np.cos(2 * np.pi * low / 2**32)).reshape(shape)

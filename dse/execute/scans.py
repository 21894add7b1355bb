"""Passes over an array that run where it lies, so that a check need not download it."""

from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from dse.execute.backends.base import Backend, Work
from dse.program.buffers import Array, to_numpy
from dse.program.kernels import CudaSource, Kernel

_BLOCK, _MAX_THREADS, _WORDS_PER_THREAD = 256, 2**17, 16
_GOLDEN_RATIO = 0x9E3779B97F4A7C15


def checksum(array: Array, backend: Backend) -> int:
    """A change of any one cell changes it, and so does a change of order."""
    unit = array.nbytes if isinstance(array, np.ndarray) else array.dtype.itemsize
    return _mixed(array, unit, _GOLDEN_RATIO, backend)


def tally(array: Array, backend: Backend) -> int:
    """A checksum that ignores order. An array's is the sum of its pieces', modulo 2**64."""
    return _mixed(array, array.dtype.itemsize, 0, backend)


def _mixed(array: Array, unit: int, step: int, backend: Backend) -> int:
    if not array.nbytes:
        return 0
    width = next(each for each in (8, 4, 1) if unit % each == 0)
    if not isinstance(array, np.ndarray):
        count = array.nbytes // width
        return _on_the_device("checksum", backend, [array], count, width, np.uint64(step))
    words = np.ascontiguousarray(array.ravel("K")).view(f"u{width}")
    words.flags.writeable = False  # So that Numba meets one type.
    return int(_on_the_host(width)(words, np.uint64(step)))


def count_outside(array: Array, low: Array, high: Array, backend: Backend) -> int:
    """Of device arrays of single or double precision. Where `low` is NaN, the cell must be."""
    width = np.finfo(array.dtype).bits // 8
    return _on_the_device("outside", backend, [array, low, high], array.nbytes // width, width)


def _on_the_device(name: str, backend: Backend, arrays: list[Array], count: int, *args: Any) -> int:
    total = backend.adopt(np.zeros(1, np.uint64), host=False)
    arguments = (*(backend.adopt(each, host=False) for each in arrays), count, *args, total)
    threads = min(-(-count // _WORDS_PER_THREAD), _MAX_THREADS)
    call = backend.launch(Work(_kernel(name), arguments, threads, _BLOCK), 0)
    assert call is not None
    backend.drain()  # The uploads are on another stream.
    call()
    return int(to_numpy(total)[0])


@cache
def _kernel(name: str) -> Kernel:
    return Kernel(cuda=CudaSource(files(__package__).joinpath("scans.cu").read_text(), name))


@cache
def _on_the_host(width: int) -> Any:
    from dse.compiled import jit, specialise

    example = np.zeros(2, f"u{width}")
    example.flags.writeable = False
    return specialise(jit(_mixed_sum), (example, np.uint64(0))).entry_point


def _mixed_sum(words: Any, step: Any) -> Any:
    # Each word and its place go through the finaliser of SplitMix64, which is one to one.
    total = place = np.uint64(0)
    for index in range(len(words)):
        place += step
        word = np.uint64(words[index]) + place
        word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        total += word ^ (word >> np.uint64(31))
    return total

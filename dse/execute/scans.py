"""Passes over an array that run where it lies, so that a check need not download it."""

from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from dse.execute.backends.base import Backend, Work
from dse.program.buffers import Array, to_numpy
from dse.program.kernels import CudaSource, Kernel

_BLOCK, _MAX_THREADS, _WORDS_PER_THREAD = 256, 2**17, 16


def checksum(array: Array, backend: Backend) -> int:
    """A change of any one cell changes it, and so does a change of order."""
    if not array.nbytes:
        return 0
    if isinstance(array, np.ndarray):
        raw = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        whole_words = raw.size // 8 * 8
        tail = int.from_bytes(raw[whole_words:].tobytes(), "little")
        words = raw[:whole_words].view(np.uint64)
        words.flags.writeable = False  # So that Numba meets one type.
        return int(_on_the_host()(words)) ^ tail
    width = next(each for each in (8, 4, 1) if array.dtype.itemsize % each == 0)
    return _on_the_device("checksum", backend, [array], array.nbytes // width, width)


def count_outside(array: Array, low: Array, high: Array, backend: Backend) -> int:
    """Of device arrays of single or double precision. Where `low` is NaN, the cell must be."""
    width = np.finfo(array.dtype).bits // 8
    return _on_the_device("outside", backend, [array, low, high], array.nbytes // width, width)


def _on_the_device(name: str, backend: Backend, arrays: list[Array], count: int, width: int) -> int:
    total = backend.adopt(np.zeros(1, np.uint64), host=False)
    arguments = (*(backend.adopt(each, host=False) for each in arrays), count, width, total)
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
def _on_the_host() -> Any:
    from dse.compiled import jit, specialise

    example = np.zeros(2, np.uint64)
    example.flags.writeable = False
    return specialise(jit(_mixed_sum), (example,)).entry_point


def _mixed_sum(words: Any) -> Any:
    # Each word and its place go through the finaliser of SplitMix64, which is one to one.
    total = place = np.uint64(0)
    for index in range(len(words)):
        place += np.uint64(0x9E3779B97F4A7C15)
        word = words[index] + place
        word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        total += word ^ (word >> np.uint64(31))
    return total

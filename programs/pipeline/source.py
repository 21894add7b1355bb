"""The file that the pipeline reads, as 64-bit words."""

import os
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import dse

WORD = 8  # bytes
WORDS_PER_KIB = 1024 // WORD
_BLOCK = 2**15  # The words held at once during set-up.


class Source:
    """An open file, which reads as zeros past its end. It is closed with its last user."""

    def __init__(self, descriptor: int, size: int) -> None:
        self._descriptor = descriptor
        self.size = size
        weakref.finalize(self, os.close, descriptor)

    def __getstate__(self) -> int:
        return self.size  # The descriptor differs between launches, and would pass for an edit.

    def read(self, first_word: int, into: NDArray[np.int64]) -> None:
        target, filled = into.view(np.uint8), 0
        while filled < len(target):
            count = os.preadv(self._descriptor, [target[filled:].data], first_word * WORD + filled)
            if not count:
                break
            filled += count
        target[filled:] = 0

    def forget(self, first_word: int, count: int) -> None:
        """Drop words from the page cache, which a file that is larger than memory would flood."""
        if hasattr(os, "posix_fadvise"):
            span = first_word * WORD, count * WORD
            os.posix_fadvise(self._descriptor, *span, os.POSIX_FADV_DONTNEED)

    def blocks(self, words: range) -> Iterator[NDArray[np.int64]]:
        for block in _split(words):
            contents = np.empty(len(block), np.int64)
            self.read(block.start, contents)
            yield contents


def open_file(comm: Any, path: Path) -> Source:
    """Collective, so that a file which one node lacks is an error on every rank."""
    found: int | str = "it is not a regular file" if path.exists() else "it does not exist"
    try:
        if path.is_file():
            source = Source(os.open(path, os.O_RDONLY), path.stat().st_size)
            found = source.size or "it is empty"
    except OSError as error:
        found = str(error.strerror)
    everyone = comm.allgather(found)
    for rank, theirs in enumerate(everyone):
        if isinstance(theirs, str):
            raise dse.InputError(f"Rank {rank} cannot read {path}: {theirs}.")
        if theirs != everyone[0]:
            raise dse.InputError(
                f"{path} has {everyone[0]:,} bytes on rank 0, but {theirs:,} on rank {rank}."
            )
    return source


def generate(mine: range, total_words: int, cold: bool) -> Source:
    """A file for this rank alone, with holes where the others' words would be.

    It has no name, so it needs no shared file system and vanishes however the job ends.
    """
    with tempfile.TemporaryFile() as file:
        file.seek(mine.start * WORD)
        for block in _split(mine):
            positions = np.arange(block.start + 1, block.stop + 1, dtype=np.uint64)
            file.write((positions**2 * np.uint64(0x9E3779B97F4A7C15)).data)
        if cold:
            file.flush()
            os.fsync(file.fileno())  # Only what is on the disk can leave the page cache.
        return Source(os.dup(file.fileno()), total_words * WORD)


def _split(words: range) -> Iterator[range]:
    return (words[start : start + _BLOCK] for start in range(0, len(words), _BLOCK))

"""Sum a polynomial of each 64-bit word of a file.

A schedule lists every op, so it cannot list every chunk of a large file. An iteration therefore
takes one window of the file on each rank, adds it to a running sum and moves a cursor on.
Repeating the iteration makes the pass, with the same ops and memory for a file of any size.
"""

import hashlib
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import dse
from dse.programs.pipeline.kernels import REDUCE, TRANSFORM, transform
from dse.programs.pipeline.sharing import share
from dse.programs.pipeline.source import WORD, Source, generate, open_file
from dse.programs.values import value_at

CHUNK_COUNTS = (2, 4, 8, 16, 32, 64)
MAX_WINDOW_KIB = 2**24
DEGREE = 4
_LANES = 4096  # A chunk is reduced to this many sums, by a thread each.
_WORDS_PER_KIB = 1024 // WORD
_SCALE = 2.0**-63  # Takes a word to between -1 and 1.


@dataclass(frozen=True)
class _Slot:
    """The memory that one chunk passes through."""

    host_words: dse.Buffer
    host_values: dse.Buffer
    words: dse.Buffer
    values: dse.Buffer
    sums: dse.Buffer

    @classmethod
    def declare(cls, p: dse.Program, index: int, size: int) -> "_Slot":
        return cls(
            p.buffer(f"host_words_{index}", size, np.int64, host=True),
            p.buffer(f"host_values_{index}", size, host=True),
            p.buffer(f"words_{index}", size, np.int64),
            p.buffer(f"values_{index}", size),
            p.buffer(f"sums_{index}", _LANES),
        )

    def cut_to(self, size: int) -> "_Slot":
        """Smaller chunks use the start of the same memory."""
        large = (self.host_words, self.host_values, self.words, self.values)
        a, b, c, d = (buffer.part(f":{size}", slice(size)) for buffer in large)
        return _Slot(a, b, c, d, self.sums)


def pipeline(
    comm: Any,
    file: Path | None = None,
    window_kib: int = 2048,
    max_chunks: int = 8,
    cold: bool = False,
) -> dse.Program:
    """Stream a binary file (by default a generated one), window_kib for each rank at a time."""
    if max_chunks not in CHUNK_COUNTS:
        raise dse.InputError(f"max_chunks must be one of {CHUNK_COUNTS}, not {max_chunks}.")
    if not 1 <= window_kib <= MAX_WINDOW_KIB:
        raise dse.InputError(f"window_kib must be from 1 to {MAX_WINDOW_KIB}, not {window_kib}.")
    rank, ranks = comm.Get_rank(), comm.Get_size()
    source = None if file is None else open_file(comm, Path(file))
    if source is not None:
        window_kib = min(window_kib, math.ceil(source.size / (1024 * ranks)))
    window_kib = math.ceil(window_kib / max_chunks) * max_chunks
    window = window_kib * _WORDS_PER_KIB
    mine = range(rank * window, (rank + 1) * window)
    source = source or generate(mine, ranks * window, cold)

    p = dse.Program("pipeline")
    polynomial = value_at(np.arange(DEGREE))
    scaled = np.ldexp(polynomial, -63 * np.arange(DEGREE, 0, -1))
    coefficients = share(p, comm, "coefficients", scaled)
    chunk_sizes = [window_kib // count for count in CHUNK_COUNTS if count <= max_chunks]
    running = _add_window(p, source, coefficients, mine, ranks * window, chunk_sizes, cold)
    total = p.buffer("total", 1, host=True)
    p.wait(p.allreduce(running, total))

    reference, magnitude, digest = _serial_sum(source, mine, polynomial)
    p.input("digest of the window", digest)  # So that a resume notices other contents.
    p.expect(total, comm.allreduce(reference), rtol=0, atol=1e-11 * comm.allreduce(magnitude))
    return p


vars(pipeline)["cuda_defaults"] = {"window_kib": 262_144}  # Too large for a GPU's cache.


def _add_window(
    p: dse.Program,
    source: Source,
    coefficients: dse.Buffer,
    mine: range,
    stride: int,
    chunk_sizes: list[int],
    cold: bool,
) -> dse.Buffer:
    """Add the ops that take one window, in every way on offer. Returns the running sum."""
    cursor = p.input("cursor", np.array([mine.start], np.int64), host=True)
    running = p.input("running sum", np.zeros(1), host=True)
    slots = [_Slot.declare(p, index, chunk_sizes[0] * _WORDS_PER_KIB) for index in range(2)]
    all_sums = p.buffer("chunk sums", (chunk_sizes[0] * 2 // chunk_sizes[-1], _LANES), host=True)
    on_device = p.buffer("device coefficients", DEGREE)

    def read(cursor: Any, words: Any, offset: int) -> None:
        source.read(int(cursor[0]) + offset, words)

    def add_up(sums: Any, running: Any, cursor: Any) -> None:
        running[0] += sums.sum()
        if cold:
            source.forget(int(cursor[0]), len(mine))
        cursor[0] += stride

    def add_chunk(index: int, slot: _Slot, place: str) -> None:
        size = slot.words.size

        def op(group: str, flops: int, traffic: int) -> dict[str, Any]:
            costs = {"flops": flops * size, "bytes": traffic * size}
            return {"name": f"{group}_{index}", "group": group, **costs}

        def copy(group: str, origin: dse.Buffer, target: dse.Buffer) -> None:
            p.copy(f"{group}_{index}", origin, target, group=group)

        p.host(
            function=read,
            reads=cursor,
            writes=slot.host_words,
            args=(index * size,),
            **op("read", 0, 2 * WORD),
        )
        if place == "host":
            p.host(
                function=transform,
                reads=(coefficients, slot.host_words),
                writes=slot.host_values,
                args=(size, DEGREE),
                **op("host_transform", 2 * DEGREE, 2 * WORD),
            )
            copy("copy_in", slot.host_values, slot.values)
        else:
            copy("copy_in", slot.host_words, slot.words)
            p.kernel(
                kernel=TRANSFORM,
                reads=(on_device, slot.words),
                writes=slot.values,
                args=(size, DEGREE),
                **op("transform", 2 * DEGREE, 2 * WORD),
            )
        p.kernel(
            kernel=REDUCE,
            reads=slot.values,
            writes=slot.sums,
            args=(size, _LANES),
            **op("reduce", 1, WORD),
        )
        copy("copy_back", slot.sums, all_sums.part(str(index), slice(index, index + 1)))

    for kib in p.alternatives("chunk size in KiB", chunk_sizes):
        size = kib * _WORDS_PER_KIB
        count = len(mine) // size
        for place in p.alternatives("the place of the transform", ["device", "host"]):
            if place == "device":
                p.copy("copy_coefficients", coefficients, on_device)
            for buffers in p.alternatives("the number of buffers", [1, 2]):
                for index in range(count):
                    add_chunk(index, slots[index % buffers].cut_to(size), place)
        sums = all_sums.part(f":{count}", slice(count))
        p.host(
            "add_up",
            add_up,
            reads=sums,
            updates=(running, cursor),
            flops=sums.size,
            bytes=sums.nbytes,
        )
    return running


def _serial_sum(source: Source, words: range, polynomial: Any) -> tuple[float, float, Any]:
    """The sum over some words, the sum of its terms' sizes, and a digest of the words."""
    total, magnitude, hasher = 0.0, 0.0, hashlib.sha256()
    for block in source.blocks(words):
        terms = np.polyval([*polynomial, 0], block * _SCALE)
        total += float(terms.sum())
        magnitude += float(np.abs(terms).sum())
        hasher.update(block.data)
    return total, magnitude, np.frombuffer(hasher.digest(), np.uint8)

"""Sum a polynomial of each 64-bit word of a file.

A schedule lists every op, so it cannot list every chunk of a large file. An iteration therefore
takes one window of the file on each rank, adds it to a running sum and moves a cursor on.
Repeating the iteration makes the pass, with the same ops and memory for a file of any size.
"""

import hashlib
import math
from pathlib import Path
from typing import Any

import numpy as np

import dse
from dse.programs.pipeline.sharing import share
from dse.programs.pipeline.source import WORDS_PER_KIB, Source, generate, open_file
from dse.programs.pipeline.window import DEGREE, Window
from dse.programs.values import check_range, value_at

CHUNK_COUNTS = (2, 4, 8, 16, 32, 64)
MAX_WINDOW_KIB = 2**24
_SCALE = 2.0**-63  # Takes a word to between -1 and 1.
_HEADROOM = 1.125  # Other chunks may keep more words than the first window does on average.


def pipeline(
    comm: Any,
    file: Path | None = None,
    window_kib: int = 2048,
    max_chunks: int = 8,
    cold: bool = False,
    keep: float = 1.0,
    host_share: bool = False,
) -> dse.Program:
    """Stream a binary file (by default a generated one), window_kib for each rank at a time."""
    if max_chunks not in CHUNK_COUNTS:
        raise dse.InputError(f"max_chunks must be one of {CHUNK_COUNTS}, not {max_chunks}.")
    check_range("window_kib", window_kib, 1, MAX_WINDOW_KIB)
    check_range("keep", keep, 0, 1)
    rank, ranks = comm.Get_rank(), comm.Get_size()
    source = None if file is None else open_file(comm, Path(file))
    if source is not None:
        window_kib = min(window_kib, math.ceil(source.size / (1024 * ranks)))
    window_kib = math.ceil(window_kib / max_chunks) * max_chunks
    window = window_kib * WORDS_PER_KIB
    mine = range(rank * window, (rank + 1) * window)
    source = source or generate(mine, ranks * window, cold)

    p = dse.Program("pipeline")
    polynomial = value_at(np.arange(DEGREE))
    scaled = np.ldexp(polynomial, -63 * np.arange(DEGREE, 0, -1))
    coefficients = share(p, comm, "coefficients", scaled)
    chunk_sizes = [window_kib // count for count in CHUNK_COUNTS if count <= max_chunks]
    reference, magnitude, passed, digest = _serial_sum(source, mine, polynomial, keep)
    room = min(_HEADROOM * (passed + 1) / window, 1)
    running = Window(source, mine, ranks * window, cold, float(keep), room).add_to(
        p, coefficients, chunk_sizes, host_share
    )
    total = p.buffer("total", 1, host=True)
    p.wait(p.allreduce(running, total))

    p.input("digest of the window", digest)  # So that a resume notices other contents.
    p.expect(total, comm.allreduce(reference), rtol=0, atol=1e-11 * comm.allreduce(magnitude))
    return p


vars(pipeline)["cuda_defaults"] = {"window_kib": 262_144}  # Too large for a GPU's cache.


def _serial_sum(
    source: Source, words: range, polynomial: Any, keep: float
) -> tuple[float, float, int, Any]:
    """The sum over the words that pass, that of its terms' sizes, their count, and a digest."""
    total, magnitude, passed, hasher = 0.0, 0.0, 0, hashlib.sha256()
    for block in source.blocks(words):
        x = block * _SCALE
        terms = np.polyval([*polynomial, 0], x[np.abs(x) <= keep])
        total += float(terms.sum())
        magnitude += float(np.abs(terms).sum())
        passed += len(terms)
        hasher.update(block.data)
    return total, magnitude, passed, np.frombuffer(hasher.digest(), np.uint8)

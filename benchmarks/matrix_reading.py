"""Time and memory of reading a large clean Matrix Market file, against `mmread(path).tocsr()`.

    python benchmarks/matrix_reading.py [--entries 10000000] [--repeats 5] [--folder SCRATCH]

Every reading is a new process, forked from one that has only imported the readers. Times are
compared at each reader's best, since other work on the machine only ever adds to them.
Exit status 1: a target was missed.
"""

import argparse
import os
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context, set_forkserver_preload
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.io import mmread, mmwrite
from scipy.sparse import coo_array

from dse.matrices import read_matrix

MOST_TIME, MOST_MEMORY = 2.0, 2.0
FILES = ("general, by row", "symmetric, by column", "general, shuffled")
READERS = ("mmread", "read_matrix")
# No reader is charged for imports.
IMPORTED = ["scipy.io._fast_matrix_market._fmm_core", "dse.matrices.distribute"]


class Reading(NamedTuple):
    seconds: float
    mebibytes: float
    content: tuple[int, float]


def write_band_matrix(path: Path, kind: str, entries: int) -> None:
    """Ten entries in each row, with values of full precision."""
    rng = np.random.default_rng(0)
    major = np.arange(entries) // 10
    minor = major + np.arange(entries) % 10 * 200 + rng.integers(200, size=entries)
    rows, columns = (minor, major) if kind == "symmetric, by column" else (major, minor)
    order = rng.permutation(entries) if kind == "general, shuffled" else slice(None)
    size = entries // 10 + 2001
    matrix = coo_array((rng.normal(size=entries), (rows[order], columns[order])), (size, size))
    mmwrite(path, matrix, symmetry=kind.partition(",")[0])


def peak_mebibytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20


def measure(reader: str, path: Path) -> Reading:
    before, start = peak_mebibytes(), time.perf_counter()
    matrix = mmread(path, spmatrix=False).tocsr() if reader == "mmread" else read_matrix(path)
    seconds, mebibytes = time.perf_counter() - start, peak_mebibytes() - before
    product = matrix @ np.arange(matrix.shape[1])
    return Reading(seconds, mebibytes, (matrix.nnz, float(product @ np.arange(len(product)))))


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return pool.submit(function, *arguments).result()


def compare(path: Path, repeats: int) -> bool:
    readings: dict[str, list[Reading]] = {reader: [] for reader in READERS}
    for reader in READERS * repeats:
        readings[reader].append(in_new_process(measure, reader, path))
    if len({reading.content for series in readings.values() for reading in series}) != 1:
        sys.exit("The readers disagree on the matrix.")

    seconds, mebibytes = {}, {}
    for reader, series in readings.items():
        times = [reading.seconds for reading in series]
        seconds[reader] = min(times)
        mebibytes[reader] = statistics.median(reading.mebibytes for reading in series)
        print(
            f"  {reader:<26} best {seconds[reader]:5.2f} s, "
            f"median {statistics.median(times):5.2f} s, peak {mebibytes[reader]:4.0f} MiB"
        )
    slowness = seconds["read_matrix"] / seconds["mmread"]
    memory = mebibytes["read_matrix"] / max(mebibytes["mmread"], 1)
    verdicts = [
        (f"time over mmread's {slowness:.2f}, at most {MOST_TIME}", slowness <= MOST_TIME),
        (f"memory over mmread's {memory:.2f}, at most {MOST_MEMORY}", memory <= MOST_MEMORY),
    ]
    for words, met in verdicts:
        print(f"  {words}: {'met' if met else 'MISSED'}", flush=True)
    return all(met for _, met in verdicts)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--entries", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--folder", type=Path, help="where to write the files, for the time being")
    options = parser.parse_args()
    print(f"Measured on {os.cpu_count()} cores, in {options.repeats} rounds.")
    set_forkserver_preload(IMPORTED)
    met = []
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        path = Path(folder, "band.mtx")
        for kind in FILES:
            in_new_process(write_band_matrix, path, kind, options.entries)
            print(f"{kind}: {options.entries:,} entries, {path.stat().st_size / 2**20:.0f} MiB")
            met.append(compare(path, options.repeats))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())

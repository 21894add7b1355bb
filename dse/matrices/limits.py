"""What a matrix's file may claim, checked before anything is allocated for it."""

import os
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from dse.errors import InputError
from dse.files import PathLike

MAX_DIMENSION = 2**31 - 1
# Rows cost memory even when empty, so past the allowance there must be entries to show for them.
ROW_ALLOWANCE = 2**24
MAX_ROWS_PER_ENTRY = 64
_PEAK_BYTES_PER_ENTRY = 28  # As coordinates and as CSR, at once.


def check_size(path: PathLike, shape: tuple[int, int], entries: int) -> None:
    rows, columns = shape
    claim = f"{path} claims to be {rows:,} × {columns:,} with {entries:,} entries"
    if max(shape) > MAX_DIMENSION:
        raise InputError(f"{claim}, but the limit is {MAX_DIMENSION:,} rows or columns.")
    check_memory(claim, 4 * rows + _PEAK_BYTES_PER_ENTRY * entries)
    if rows > ROW_ALLOWANCE + MAX_ROWS_PER_ENTRY * entries:
        raise InputError(
            f"{claim}. Past {ROW_ALLOWANCE:,} rows, the limit is {MAX_ROWS_PER_ENTRY} rows for "
            "each entry."
        )


def check_indices(matrix: Any) -> None:
    """SciPy's readers trust a file's indices, and its conversions crash on false ones."""
    if hasattr(matrix, "indptr"):
        if (matrix.indptr[1:] < matrix.indptr[:-1]).any():
            raise ValueError("its index pointers decrease")
        matrix.check_format(full_check=True)


def check_memory(claim: str, needed: int) -> None:
    if needed > (limit := min(_memory_limits())):
        raise InputError(
            f"{claim}. That needs about {needed / 2**30:,.1f} GiB of memory, but this process is "
            f"limited to {limit / 2**30:,.1f} GiB."
        )


def _memory_limits() -> Iterator[int]:
    yield os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            yield limit
    for file in _cgroup_limit_files():
        with suppress(OSError, ValueError):
            yield int(file.read_text())


def _cgroup_limit_files() -> Iterator[Path]:
    """Slurm and containers cap memory this way, and kill whatever goes over."""
    with suppress(OSError, ValueError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, name = line.split(":", 2)
            if controller in ("", "memory"):
                file = "memory.limit_in_bytes" if controller else "memory.max"
                group = Path(name.lstrip("/"))
                for folder in (group, *group.parents):
                    yield Path("/sys/fs/cgroup", controller, folder, file)

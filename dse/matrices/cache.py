"""Binary copies of parsed matrices.

`<digest of a file's content>.csr` holds the three CSR arrays and then a JSON description, with a
checksum for every MiB, so that a rank can map and verify its own rows without touching the rest.
`<digest of a file's path, size, inode and times>.key` holds the first digest, to spare hashing.

Each is written under a name of its own and then renamed, so jobs may race. Nothing is synced: what
a crash tears fails its checksum and is rebuilt. No failure of the cache is an error.
"""

import hashlib
import json
import mmap
import os
import re
import stat
import struct
import time
import uuid
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from dse.files import PathLike, expanded
from dse.inputs.files import open_input

_FOLDER = "matrices-1"  # Count up when the layout, or the meaning of any file, changes.
_CHECKED_BYTES = 1 << 20
_ALIGNMENT = 1 << 16  # A mapping must start on a page, and this is the largest in common use.
_TRAILER = struct.Struct("<QI")  # The description's length and checksum.
_ABANDONED_SECONDS = 24 * 3600


class Source(NamedTuple):
    """A matrix file as it was when it was looked at."""

    path: Path
    key: str
    digest: str


class _Array(NamedTuple):
    offset: int
    size: int  # In bytes, as is the offset.
    dtype: str
    checksums: list[int]


class Entry(NamedTuple):
    """What a rank needs in order to map its rows."""

    digest: str
    shape: tuple[int, int]
    arrays: list[_Array]  # Index pointers, indices and values.


def identify(path: PathLike) -> Source | None:
    """None for what cannot be cached, such as a pipe."""
    try:
        resolved = expanded(path).resolve()
        status = resolved.stat()
        key_file = _folder() / f"{_key(resolved, status)}.key"
    except (OSError, RuntimeError):
        return None
    if not stat.S_ISREG(status.st_mode):
        return None
    with suppress(OSError, ValueError):
        if re.fullmatch("[0-9a-f]{64}", digest := key_file.read_text()) and find(digest):
            return Source(resolved, key_file.stem, digest)
    # Within one tick of the file system's clock, a further change would leave the same times.
    tick = 20_000_000 if status.st_ctime_ns % 10**9 else 2 * 10**9
    settled = time.time_ns() - status.st_ctime_ns > tick
    with open_input(path) as file:
        source = Source(resolved, key_file.stem, hashlib.file_digest(file, "sha256").hexdigest())
    if settled and _is_unchanged(source):
        _write(key_file, [source.digest.encode()])
    return source


def find(digest: str) -> Entry | None:
    with suppress(OSError, ValueError, struct.error), _entry_file(digest).open("rb") as file:
        end = file.seek(-_TRAILER.size, os.SEEK_END)
        length, checksum = _TRAILER.unpack(file.read())
        file.seek(max(end - length, 0))
        if 0 < length <= end and zlib.crc32(description := file.read(length)) == checksum:
            described, (rows, columns), arrays = json.loads(description)
            if described == digest:
                return Entry(digest, (rows, columns), [_Array(*array) for array in arrays])
    return None


def store(source: Source, matrix: csr_array) -> Entry | None:
    if not _is_unchanged(source):
        return None
    arrays, offset = [], 0
    pieces: list[bytes | memoryview] = []
    for array in (matrix.indptr, matrix.indices, matrix.data):
        content = np.ascontiguousarray(array).view(np.uint8).data
        arrays.append(_Array(offset, len(content), array.dtype.str, _checksums(content)))
        pieces += [content, bytes(-len(content) % _ALIGNMENT)]
        offset += len(content) + len(pieces[-1])
    rows, columns = map(int, matrix.shape)
    entry = Entry(source.digest, (rows, columns), arrays)
    description = json.dumps(entry).encode()
    pieces += [description, _TRAILER.pack(len(description), zlib.crc32(description))]
    return entry if _write(_entry_file(source.digest), pieces) else None


def map_rows(entry: Entry, first: int, end: int) -> csr_array | None:
    """None if this node cannot see the entry, or these rows of it are damaged."""
    try:
        with _entry_file(entry.digest).open("rb") as file:
            pointers = _map(file, entry.arrays[0], first, end + 1)
            start, stop = int(pointers[0]), int(pointers[-1])
            indices, values = (_map(file, array, start, stop) for array in entry.arrays[1:])
    except (OSError, ValueError, RuntimeError):
        return None
    return csr_array((values, indices, pointers - pointers[0]), (end - first, entry.shape[1]))


def _map(file: IO[bytes], array: _Array, start: int, stop: int) -> NDArray[Any]:
    dtype = np.dtype(array.dtype)
    if start == stop:
        return np.empty(0, dtype)
    first, end = (
        start * dtype.itemsize // _CHECKED_BYTES,
        -(-stop * dtype.itemsize // _CHECKED_BYTES),
    )
    skipped = first * _CHECKED_BYTES
    length = min(end * _CHECKED_BYTES, array.size) - skipped
    offset = array.offset + skipped
    mapped = mmap.mmap(file.fileno(), length, access=mmap.ACCESS_READ, offset=offset)
    if _checksums(memoryview(mapped)) != array.checksums[first:end]:
        raise ValueError("The entry is damaged.")
    # A copy, since on NFS a mapping turns into a bus error once another job replaces the file.
    return np.frombuffer(mapped, dtype, stop - start, start * dtype.itemsize - skipped).copy()


def _checksums(content: memoryview) -> list[int]:
    starts = range(0, len(content), _CHECKED_BYTES)
    return [zlib.crc32(content[start : start + _CHECKED_BYTES]) for start in starts]


def _folder() -> Path:
    if chosen := os.environ.get("DSE_CACHE"):
        return expanded(chosen) / _FOLDER
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "dse" / _FOLDER


def _entry_file(digest: str) -> Path:
    return _folder() / f"{digest}.csr"


def _key(path: Path, status: os.stat_result) -> str:
    # Not the device number, which differs between the nodes that mount one file system.
    facts = (str(path), status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


def _is_unchanged(source: Source) -> bool:
    with suppress(OSError):
        return _key(source.path, source.path.stat()) == source.key
    return False


def _write(target: Path, pieces: Iterable[bytes | memoryview]) -> bool:
    partial = target.with_name(f"{uuid.uuid4().hex}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("xb") as file:
            file.writelines(pieces)
        partial.replace(target)
    except OSError:
        return False
    finally:
        with suppress(OSError):
            partial.unlink(missing_ok=True)
            for other in target.parent.glob("*.partial"):  # Left by jobs that were killed.
                if time.time() - other.stat().st_mtime > _ABANDONED_SECONDS:
                    other.unlink()
    return True

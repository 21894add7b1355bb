"""A short name for some data. Stored runs hold these, so it must never change."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

# A larger file is hashed in this many pieces of a mebibyte, spread evenly, and by its size.
_PIECES, _PIECE_BYTES = 256, 2**20


def digest(parts: Iterable[object]) -> str:
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update(part.data if isinstance(part, np.ndarray) else repr(part).encode())
    return hasher.hexdigest()[:32]


def file_digest(path: Path) -> str:
    """Of its content alone, so that a file may move between two parts of a run."""
    size = path.stat().st_size
    hasher = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for start in range(0, size, max(_PIECE_BYTES, size // _PIECES)):
            file.seek(start)
            hasher.update(file.read(_PIECE_BYTES))
    return hasher.hexdigest()[:32]

"""A short name for some data. Stored runs hold these, so it must never change."""

import hashlib
from collections.abc import Iterable

import numpy as np


def digest(parts: Iterable[object]) -> str:
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update(part.data if isinstance(part, np.ndarray) else repr(part).encode())
    return hasher.hexdigest()[:32]

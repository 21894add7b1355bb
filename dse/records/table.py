"""What every reader of recorded trials returns."""

import hashlib
import json
from collections.abc import Iterable
from typing import NamedTuple

from dse.core.record import Record
from dse.core.schedule import Schedule


class Source(NamedTuple):
    """A table's `record` has one trial for each distinct schedule."""

    record: Record
    rows: tuple[Schedule, ...]  # In the order stored, with a table's repeats.
    warnings: tuple[str, ...] = ()


def fingerprint(rows: Iterable[object]) -> dict[str, str]:
    """Of plain data, in any order."""
    lines = sorted(map(json.dumps, rows))
    return {"table": hashlib.sha256("\n".join(lines).encode()).hexdigest()}

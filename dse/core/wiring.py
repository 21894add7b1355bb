"""What each rank gives to its transfers, copies and C functions, so that code can be exported."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

# Each term has a plain value for each rank, or one for all. docs/export.md lists the terms.
Terms = Mapping[str, Sequence[Any]]
IN_PLACE = "in place"  # For a buffer's key, which otherwise ends in a bracket.


@dataclass(frozen=True)
class Wiring:
    buffers: Mapping[str, Terms]  # Whole ones, by key.
    ops: Sequence[Terms]  # One for each op of the structure.

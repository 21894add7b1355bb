"""What each rank gives to its transfers, copies and C functions, so that code can be exported.

Stored runs hold these terms:

    a buffer        name, type, size, host, written, role
    any op          work (flops, bytes, touched bytes); a term that names a buffer has a _start
    a copy          source, target, and bytes or, with gaps, blocks
    a message       buffer, type, runs ("peer start count offset"), with gaps axes ("length stride")
    a get or put    the same, with window, window_bytes and window_from
    a collective    its arguments in C, and its communicator's color and key
    a C function    function, prototype, standard, status, passing; N or N_value for parameter N
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

# Each term has a plain value for each rank, or one for all.
Terms = Mapping[str, Sequence[Any]]
IN_PLACE = "in place"  # For a buffer's key, which otherwise ends in a bracket.


@dataclass(frozen=True)
class Wiring:
    buffers: Mapping[str, Terms]  # Whole ones, by key.
    ops: Sequence[Terms]  # One for each op of the structure.

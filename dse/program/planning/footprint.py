"""Keep the search to the alternatives whose device buffers fit a memory limit.

A buffer is held for the whole schedule, so their sum is the same for every order and stream.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from dse.core.restrictions import Restriction
from dse.core.schedule import Assignment
from dse.core.structure import holds
from dse.errors import ProgramError
from dse.program.buffers import Buffer, whole
from dse.program.builder.restrictions import MAX_COMBINATIONS, Axes
from dse.program.statements import Draft, MemoryLimit

_Uses = dict[Buffer, set[Assignment]]  # The alternatives in which ops use each buffer.


def memory_restrictions(draft: Draft) -> Iterator[Restriction]:
    uses: _Uses = defaultdict(set)
    for statement in draft.statements:
        for buffer in map(whole, statement.reads + statement.writes):
            if not buffer.host:
                uses[buffer].add(statement.op.when)
    for limit in draft.memory_limits:
        _check_as_written(draft, uses, limit)
        if sum(buffer.nbytes for buffer in uses) > limit.nbytes:
            yield _tabulated(draft, uses, limit)


def _check_as_written(draft: Draft, uses: _Uses, limit: MemoryLimit) -> None:
    written = draft.defaults
    used = [buffer for buffer, whens in uses.items() if any(holds(w, written) for w in whens)]
    needed = sum(buffer.nbytes for buffer in used)
    if holds(limit.when, written) and needed > limit.nbytes:
        largest = max(used, key=lambda buffer: buffer.nbytes)
        raise ProgramError(
            f"As written, the device buffers take {needed:,} bytes, over the limit of "
            f"{limit.nbytes:,.0f} at {limit.source}. The largest is '{largest.name}', with "
            f"{largest.nbytes:,}. Write the alternatives that fit first."
        )


def _tabulated(draft: Draft, uses: _Uses, limit: MemoryLimit) -> Restriction:
    sizes: dict[frozenset[Assignment], int] = defaultdict(int)
    for buffer, whens in uses.items():
        is_always_used = () in whens
        sizes[frozenset([()] if is_always_used else whens)] += buffer.nbytes
    conditions = [limit.when, *(when for whens in sizes for when in whens)]
    axes = Axes(draft, {name for when in conditions for name, _ in when})
    if axes.size > MAX_COMBINATIONS:
        raise ProgramError(
            f"The memory limit at {limit.source} depends on {len(axes.shape)} choices, which have "
            f"{axes.size:,} combinations, but they may have {MAX_COMBINATIONS:,}."
        )
    needed = np.zeros(axes.shape, np.int64)
    for alternatives, nbytes in sizes.items():
        is_used = np.zeros(axes.shape, bool)
        for when in alternatives:
            is_used[axes.where(when)] = True
        needed += nbytes * is_used
    fits, limited = np.ones(axes.shape, bool), axes.where(limit.when)
    fits[limited] = needed[limited] <= limit.nbytes
    return Restriction.of(tuple(axes.values), fits, limit.source)

"""Warn where a program will not run, or be checked, as its author would expect."""

from collections.abc import Iterator
from itertools import combinations
from types import SimpleNamespace
from typing import Any

import numpy as np

from dse.core.structure import compatible
from dse.program.buffers import Array, contains, overlap, whole
from dse.program.statements import Declaration, Draft, HostCall, Launch, written_by

_OVERLAP_WORK = 10**6  # Past this, NumPy gives up on an exact answer.


def warnings_about(draft: Draft, comm: Any) -> tuple[str, ...]:
    """Collective. Rank 0 gets those of all ranks."""
    used = {whole(b) for each in draft.statements for b in each.reads + each.writes}
    inputs = [d for d in draft.buffers if d.buffer.initial is not None and d.buffer in used]
    mine = [
        *_reordered(inputs),
        *_shared(inputs, draft),
        *_passed_twice(draft),
        *_overwritten(draft),
    ]
    return tuple(dict.fromkeys(text for each in comm.gather(mine, root=0) or () for text in each))


def _reordered(inputs: list[Declaration]) -> Iterator[str]:
    for each in inputs:
        flags, name = _layout(each.buffer.initial).flags, each.buffer.name
        if not flags.c_contiguous:
            kind, remedy = (
                ("is in Fortran order", f"pass its transpose ({name}.T), which is the same memory")
                if flags.f_contiguous
                else ("is a strided view", "pass the array that it is a view of, and use part()")
            )
            yield (
                f"The input '{name}' ({each.source}) {kind}, but ops get a copy in C order, which "
                f"a kernel that walks memory reads differently. To keep its order, {remedy}. If "
                f"the copy is what you want, pass np.ascontiguousarray of it."
            )


def _shared(inputs: list[Declaration], draft: Draft) -> Iterator[str]:
    # Inputs that are only read need no edge, and lose nothing by being apart.
    written = written_by(draft.statements)
    layouts = [(each, _layout(each.buffer.initial)) for each in inputs]
    for (first, one), (second, other) in combinations(layouts, 2):
        changed = [each.buffer.name for each in (first, second) if each.buffer in written]
        if changed and compatible(first.when, dict(second.when)) and _meet(one, other):
            yield (
                f"The inputs '{first.buffer.name}' ({first.source}) and '{second.buffer.name}' "
                f"({second.source}) share memory, but get separate copies and no edge, so a change "
                f"to '{changed[0]}' does not show in the other. Declare the memory once and use "
                f"part(), or pass a .copy() if they are meant to be apart."
            )


def _passed_twice(draft: Draft) -> Iterator[str]:
    written = dict.fromkeys(whole(buffer) for each in draft.statements for buffer in each.writes)
    given = {b.name: b.initial if b.borrowed is None else b.borrowed for b in written}
    layouts = {name: _layout(array) for name, array in given.items() if array is not None}
    for each in draft.statements:
        for argument in each.action.arguments if isinstance(each.action, Launch | HostCall) else ():
            if isinstance(argument, np.ndarray) or hasattr(argument, "__cuda_array_interface__"):
                yield from (
                    f"An array in the args of {each} shares memory with '{name}', which ops "
                    f"change, but gets no edge and may not show the change. Pass the buffer in "
                    f"reads or updates."
                    for name, layout in layouts.items()
                    if _meet(_layout(argument), layout)
                )


def _overwritten(draft: Draft) -> Iterator[str]:
    for place, first in enumerate(draft.statements):
        for part in first.writes if first.has_rivals else ():
            for later in draft.statements[place + 1 :]:
                if not compatible(later.op.when, dict(first.op.when)):
                    continue
                if any(overlap(part, each) for each in later.reads):
                    break
                if later.fills and any(contains(each, part) for each in later.writes):
                    yield (
                        f"{later} overwrites what {first} leaves in '{part.name}' before any op "
                        f"reads it, so a rival kernel that gets it wrong would pass. Give each of "
                        f"the two a buffer of its own."
                    )
                    break


def _layout(array: Array) -> np.ndarray[Any, Any]:
    """Of a device array, a NumPy array of the same addresses, which must never be read."""
    if isinstance(array, np.ndarray):
        return array
    described = array.__cuda_array_interface__
    interface = {key: described.get(key) for key in ("shape", "typestr", "data", "strides")}
    if 0 in described["shape"]:
        return np.empty(0)
    return np.asarray(SimpleNamespace(__array_interface__=interface | {"version": 3}))


def _meet(one: np.ndarray[Any, Any], other: np.ndarray[Any, Any]) -> bool:
    try:
        return np.shares_memory(one, other, _OVERLAP_WORK)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True

"""The arrays behind a program's buffers, on one rank."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from dse.execute.backends.base import Backend
from dse.program.buffers import Array, Buffer, view, whole
from dse.program.plan import Plan


def poison_of(dtype: np.dtype[Any]) -> float | int | bool:
    """A value that no right answer is likely to hold."""
    if dtype.kind in "iu":
        return int(np.iinfo(dtype).max) // 3
    return True if dtype.kind == "b" else float("nan")


class Memory:
    """Allocates on first use and never frees, since a pool could reissue memory still in use."""

    def __init__(self, plan: Plan, backend: Backend) -> None:
        self._backend = backend
        self._written = {whole(buffer) for each in plan.statements for buffer in each.writes}
        self._arrays: dict[Buffer, Array] = {}
        self._originals: dict[Buffer, Array] = {}

    def __contains__(self, buffer: Buffer) -> bool:
        return buffer in self._arrays

    def array(self, buffer: Buffer) -> Array:
        root = whole(buffer)
        if root not in self._arrays:
            self._arrays[root] = self._create(root)
        return view(buffer, self._arrays[root])

    def restore(self, buffers: Iterable[Buffer] | None = None) -> None:
        """Give inputs that ops change (by default, all of them) their first values again."""
        for buffer in self._originals if buffers is None else buffers:
            self._arrays[buffer][...] = self._originals[buffer]
        self._backend.drain()

    def poison(self) -> None:
        """Spoil all outputs and scratch, so that no schedule passes on what another left."""
        for buffer, array in self._arrays.items():
            if buffer.initial is None and buffer.size:
                array.fill(poison_of(buffer.dtype))
        self.restore()

    def _create(self, buffer: Buffer) -> Array:
        if buffer.initial is not None and buffer not in self._written:
            return self._backend.adopt(buffer.initial, buffer.host)
        array = self._backend.allocate(buffer.shape, buffer.dtype, buffer.host)
        if buffer.initial is not None:
            # Ops work on a copy, so the user's array is never changed.
            self._originals[buffer] = self._backend.adopt(buffer.initial, buffer.host)
            array[...] = self._originals[buffer]
        return array

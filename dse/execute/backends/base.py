"""What a live backend does. Methods that return a `Call` do their slow work before returning."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from dse.program.buffers import Array
from dse.program.kernels import Call, Kernel


class Work(NamedTuple):
    """A kernel with its arguments filled in."""

    kernel: Kernel
    arguments: tuple[Any, ...]
    threads: int
    block: int


class Backend(Protocol):
    name: str

    def describe(self) -> dict[str, Any]:
        """Plain JSON about this rank's device."""

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype[Any], host: bool) -> Array: ...

    def adopt(self, array: Array, host: bool) -> Array:
        """The same values where ops can reach them, copied only if they must be."""

    def launch(self, work: Work, stream: int) -> Call: ...

    def copy(self, source: Array, target: Array, stream: int) -> Call: ...

    def record(self, event: int, stream: int) -> Call: ...

    def wait(self, event: int, stream: int | None) -> Call:
        """Make a stream wait for an event, or the host if `stream` is None."""

    def stamp(self, stream: int) -> tuple[Call, Callable[[], float]]:
        """A call that notes when the stream gets there, and one that reads it after `drain`.

        Readings are seconds since `start_clock`.
        """

    def start_clock(self) -> None: ...

    def drain(self) -> None:
        """Wait for every stream, and raise what their work raised."""

    def close(self) -> None: ...

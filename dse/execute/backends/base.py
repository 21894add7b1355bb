"""What a live backend does. Methods that return a `Call` do their slow work before returning."""

from threading import Thread
from typing import Any, NamedTuple, Protocol

import numpy as np

from dse.execute.executors import Executor, Stamp
from dse.program.buffers import Array
from dse.program.kernels import Call, Kernel
from dse.program.layout import Block
from dse.program.statements import Launch


class Work(NamedTuple):
    """A kernel with its arguments filled in."""

    kernel: Kernel
    arguments: tuple[Any, ...]
    threads: int | tuple[int, ...]  # Or `Blocks`.
    block: int | tuple[int, ...]
    label: str = ""  # Its op.
    refusal: Any = None  # An int32 array that keeps the status of a launch that CUDA refuses.
    launch: Launch | None = None  # With none, the arguments are in the kernel's own order.
    beside: tuple[str, ...] = ()  # What the program takes from the same CUDA source.


class Backend(Protocol):
    name: str
    executor: Executor  # The one that its calls are made for.

    def describe(self) -> dict[str, Any]:
        """Plain JSON about this rank's device."""

    def attach(self) -> None:
        """Give the calling thread the device's context."""

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype[Any], host: bool) -> Array: ...

    def adopt(self, array: Array, host: bool) -> Array:
        """The same values where ops can reach them, copied only if they must be."""

    def prioritise(self, streams: frozenset[int]) -> None:
        """In the calls that are made from now on, just these streams have a high priority."""

    def borrow(self, array: Array, host: bool) -> None:
        """Make the application's memory fit for ops where it lies, or refuse it."""

    def launch(self, work: Work, stream: int) -> Call | None:
        """None if there is nothing to launch."""

    def copy(self, source: Array, target: Array, stream: int) -> Call: ...

    def copy_block(self, source: Array, target: Array, block: Block, stream: int) -> Call:
        """A copy of some cells, by their offsets from the start of each array."""

    def record(self, event: int, stream: int) -> Call: ...

    def wait(self, event: int, stream: int | None) -> Call:
        """Make a stream wait for an event, or the host if `stream` is None."""

    def poll(self, event: int, meanwhile: Call) -> Call:
        """Make the host wait for an event, and repeat a call until then."""

    def synchronize(self, streams: int) -> Call:
        """Make the host wait for the whole device, of which so many streams are in use."""

    def idle(self, stream: int) -> Call:
        """Make the host wait for all that a stream has been given."""

    def stamp(self, stream: int) -> Stamp:
        """Notes when the stream gets there. Call `start_clock` before, and read after `drain`."""

    def start_clock(self) -> None: ...

    def running(self) -> dict[Thread, str]:
        """The label of the work that each of its own threads is in. Any thread may ask."""

    def drain(self) -> None:
        """Wait for every stream, and raise what their work raised."""

    def close(self) -> None: ...

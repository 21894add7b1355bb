"""Bind transfers to MPI calls. Posted messages use persistent requests, made once for the run."""

import sys
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from dse import mpi
from dse.core.transfers import UNUSED_TAG, TransferKind
from dse.core.wiring import IN_PLACE
from dse.errors import ProgramError
from dse.execute.memory import Memory
from dse.program.buffers import Array, Buffer, has_gaps, is_fortran, whole
from dse.program.kernels import Call
from dse.program.layout import axes_of, first_cell
from dse.program.planning.plan import Plan
from dse.program.statements import Post, Run, Statement, Stretch

_Calls = tuple[Call | None, Call | None]


def flat(memory: Memory, buffer: Buffer) -> Array:
    """The memory of a view from its first cell on, as one axis. With gaps, to the buffer's end."""
    start = first_cell(buffer)
    stop = None if has_gaps(buffer) else start + buffer.size
    array = memory.array(whole(buffer))
    return (array.transpose() if is_fortran(buffer) else array).reshape(-1)[start:stop]


class Transfers:
    """Making and closing it are collective if the program has a get or a put."""

    def __init__(self, plan: Plan, memory: Memory, comm: mpi.Comm, native: bool) -> None:
        self._native = native
        self._memory = memory
        self._comm = comm
        # A tag for each message, since a periodic halo sends several to one peer.
        messages = dict.fromkeys(each.op.message for each in plan.statements)
        self._tags = {message: tag for tag, message in enumerate(messages)}
        self._receives = {
            (each.op.message, each.op.when): each.action
            for each in plan.statements
            if isinstance(each.action, Post) and each.op.transfer == "recv"
        }
        self._calls: dict[Statement, _Calls] = {}
        self._blocking: dict[Statement, Call | None] = {}
        self._cleanup = ExitStack()
        # A window for each post, so that a wait completes no other. Binding may fail on one rank
        # alone, so they cannot be made then.
        self._windows = {
            post: self._window(post.window, post.kind.fenced)
            for post in (each.action for each in plan.statements)
            if isinstance(post, Post) and post.window
        }

    def calls(self, statement: Statement) -> _Calls:
        """The call that starts a post's transfer, and the call that completes it."""
        post = statement.action
        assert isinstance(post, Post)
        if statement not in self._calls:
            binders: dict[str, Callable[[Post], _Calls]] = {
                "message": partial(self._message, self._tags[statement.op.message]),
                "collective": self._collective,
                "one-sided": self._one_sided,
            }
            self._calls[statement] = binders[post.kind.family](post)
        return self._calls[statement]

    def blocking(self, statement: Statement) -> Call | None:
        """The blocking call that a post was written as."""
        op, post = statement.op, statement.action
        assert isinstance(post, Post)
        assert op.blocking is not None
        if statement not in self._blocking:
            if post.kind.family == "collective":
                call = self._blocking_collective(post)
            else:
                others = [self._receives[op.message, op.when]] if op.blocking == "Sendrecv" else []
                call = self._blocking_message(op.blocking, self._tags[op.message], [post, *others])
            self._blocking[statement] = call
        return self._blocking[statement]

    def progress(self) -> Call:
        """A call that does nothing but let MPI advance the transfers in flight."""
        anyone = mpi.api().ANY_SOURCE
        if self._native:
            from dse.execute.native.messages import call, status

            return call("Iprobe", anyone, UNUSED_TAG, self._comm, np.zeros(1, np.intc), status())
        return partial(self._comm.Iprobe, anyone, UNUSED_TAG)

    def close(self) -> None:
        # After an error, the other ranks may never come.
        while self._windows and sys.exception() is None:
            post, window = self._windows.popitem()
            if not post.kind.fenced:
                window.Unlock_all()
            window.Free()
        self._cleanup.close()
        self._calls.clear()
        self._blocking.clear()

    def _typed(self, buffer: Buffer) -> tuple[Array, Any]:
        """The buffer, indexed by element, and the MPI datatype of an element."""
        array, api = flat(self._memory, buffer), mpi.api()
        if buffer.dtype.fields is None and (own := api.Datatype.fromcode(buffer.dtype.char)):
            return array, own
        size = buffer.dtype.itemsize
        records = array.view(np.uint8).reshape(array.size, size)
        return records, self._committed(api.BYTE.Create_contiguous(size))

    def _committed(self, datatype: Any) -> Any:
        self._cleanup.callback(datatype.Free)
        return datatype.Commit()

    def _stretch(self, buffer: Buffer, run: Run) -> list[Any]:
        """The array, count and datatype of a message. One with gaps is of a whole view."""
        array, datatype = self._typed(buffer)
        if not has_gaps(buffer):
            return [array[run.start : run.start + run.length], run.length, datatype]
        for length, stride in reversed(axes_of(buffer)):
            rows = datatype.Create_hvector(length, 1, stride * buffer.dtype.itemsize)
            datatype = self._committed(rows)
        return [array, 1, datatype]

    def _blocking_message(self, name: str, tag: int, posts: list[Post]) -> Call | None:
        if not any(post.runs for post in posts):
            return None
        nobody = [np.empty(0, np.uint8), 0, mpi.api().BYTE], mpi.api().PROC_NULL
        sides = [
            (self._stretch(post.local, post.runs[0]), post.runs[0].peer) if post.runs else nobody
            for post in posts
        ]
        if self._native:
            from dse.execute.native.messages import call, status

            given = [each for stretch, peer in sides for each in (*stretch, peer, tag)]
            return call(name, *given, self._comm, *([] if name == "Send" else [status()]))
        given = [each for stretch, peer in sides for each in (stretch, peer, tag)]
        return partial(getattr(self._comm, name), *given)

    def _message(self, tag: int, post: Post) -> _Calls:
        create, requests = getattr(self._comm, post.kind.call), []
        for run in post.runs:
            requests.append(create(self._stretch(post.local, run), run.peer, tag))
            self._cleanup.callback(requests[-1].Free)
        if not requests:
            return None, None
        if self._native:
            from dse.execute.native.messages import persistent

            return self._cleanup.enter_context(persistent(requests))
        kind = mpi.api().Prequest
        return partial(kind.Startall, requests), partial(kind.Waitall, requests)

    def _collective(self, post: Post) -> _Calls:
        # Persistent collectives need MPI 4, which many sites lack.
        if not post.members:
            return None, None
        if self._is_native(post):
            from dse.execute.native.messages import collective

            return collective(post.kind.call, self._in_c(post))
        begin = self._in_python(post, post.kind.call)
        in_flight: list[Any] = []
        return lambda: in_flight.append(begin()), lambda: in_flight.pop().Wait()

    def _blocking_collective(self, post: Post) -> Call | None:
        if not post.members:
            return None
        if self._is_native(post):
            from dse.execute.native.messages import call

            return call(post.kind.blocking_call, *self._in_c(post))
        return self._in_python(post, post.kind.blocking_call)

    def _is_native(self, post: Post) -> bool:
        # Only mpi4py knows whether this library has calls for larger counts.
        return self._native and all(buffer.size < 2**31 for buffer in post.buffers.values())

    def _in_c(self, post: Post) -> list[Any]:
        """A collective's arguments, up to its communicator."""
        values = self._values(post)
        given = (values[name] for name in (*post.kind.arguments, "comm"))
        return [np.array(each, np.intc) if isinstance(each, list) else each for each in given]

    def _in_python(self, post: Post, method: str) -> Callable[[], Any]:
        values = self._values(post)
        given = (_for_mpi4py(post.kind, values, name) for name in post.kind.python_arguments)
        return partial(getattr(values["comm"], method), *given)

    def _values(self, post: Post) -> dict[str, Any]:
        if post.reduction:
            dtype = post.buffers["send"].dtype
            if not mpi.api().Datatype.fromcode(dtype.char):
                raise ProgramError(f"{mpi.library()} has no type for {dtype}, so cannot reduce it.")
        values = {name: self._argument(name, value) for name, value in post.arguments().items()}
        return values | {"comm": self._comm if post.comm is None else post.comm}

    def _argument(self, name: str, value: Any) -> Any:
        if isinstance(value, Stretch):
            return self._typed(value.buffer)[0][value.start : value.start + value.length]
        if name == "op":
            return getattr(mpi.api(), value.upper())
        if name == "type":
            return self._typed(value)[1]
        return mpi.api().IN_PLACE if value == IN_PLACE else value

    def _window(self, exposed: Buffer, fenced: bool) -> Any:
        window = mpi.api().Win.Create(self._typed(exposed)[0], comm=self._comm)
        if not fenced:
            window.Lock_all(mpi.api().MODE_NOCHECK)
        return window

    def _one_sided(self, post: Post) -> _Calls:
        kind, window, local = post.kind, self._windows[post], post.local
        array, element = self._typed(local)
        by_peer = defaultdict(list)
        for peer, *run in post.runs:
            by_peer[peer].append(run)
        # One call for each peer, however its runs are scattered.
        moves = []
        for peer, runs in by_peer.items():
            starts, lengths, offsets = zip(*runs, strict=True)
            here, there = (
                self._committed(
                    element.Create_hindexed(lengths, [local.dtype.itemsize * n for n in places])
                )
                for places in (starts, offsets)
            )
            moves.append((here, peer, there))
        if not moves and not kind.fenced:
            return None, None
        if self._native:
            from dse.execute.native.loop import in_turn
            from dse.execute.native.messages import call

            end = call("Win_fence", 0, window) if kind.fenced else call("Win_flush_all", window)
            issue = [
                call(kind.call, array, 1, a, peer, np.intp(0), 1, b, window) for a, peer, b in moves
            ]
            return in_turn([end, *issue] if kind.fenced else issue), end
        move = getattr(window, kind.call)
        steps = [window.Fence] if kind.fenced else []
        steps += [partial(move, [array, 1, a], peer, (0, 1, b)) for a, peer, b in moves]
        return lambda: [step() for step in steps], window.Fence if kind.fenced else window.Flush_all


def _for_mpi4py(kind: TransferKind, values: Mapping[str, Any], name: str) -> Any:
    value = values[name]
    if not hasattr(value, "dtype"):
        return value
    if f"{name}_counts" in kind.arguments:
        return [value, values[f"{name}_counts"], values[f"{name}_offsets"], values["type"]]
    return [value, values["type"]]

"""Bind transfers to MPI calls. Posted messages use persistent requests, made once for the run."""

import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from dse import mpi
from dse.core.transfers import UNUSED_TAG, TransferKind
from dse.core.wiring import IN_PLACE
from dse.errors import ProgramError
from dse.execute.executors import Executor
from dse.execute.memory import Memory
from dse.program.buffers import Array, Buffer, has_gaps, is_fortran, whole
from dse.program.kernels import Call
from dse.program.layout import axes_of, first_cell
from dse.program.planning.plan import Plan
from dse.program.post import Post, Run, Stretch
from dse.program.statements import Statement

# The call that starts a transfer, and the one that completes it unless the first blocks.
_Calls = tuple[Call | None, Call | None]
# A count from here on is no C int. It needs MPI 4's calls, which are left to mpi4py.
_LARGE_COUNT = 2**31


def flat(memory: Memory, buffer: Buffer) -> Array:
    """The memory of a view from its first cell on, as one axis. With gaps, to the buffer's end."""
    start = first_cell(buffer)
    stop = None if has_gaps(buffer) else start + buffer.size
    array = memory.array(whole(buffer))
    return (array.transpose() if is_fortran(buffer) else array).reshape(-1)[start:stop]


class Transfers:
    """Making and closing it are collective if the program has a get or a put."""

    def __init__(self, plan: Plan, memory: Memory, comm: mpi.Comm, executor: Executor) -> None:
        self._executor = executor
        self._native = executor.name == "native"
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
        self._calls: dict[tuple[Statement, bool], _Calls] = {}
        self._cleanup = ExitStack()
        # A window for each post, so that a wait completes no other. Binding may fail on one rank
        # alone, so they cannot be made then.
        self._windows = {
            post: self._window(post.window, post.kind.fenced)
            for post in (each.action for each in plan.statements)
            if isinstance(post, Post) and post.window
        }

    def calls(self, statement: Statement, blocking: bool) -> _Calls:
        """Of a post. With `blocking`, it is made as it was written."""
        if (statement, blocking) not in self._calls:
            self._calls[statement, blocking] = self._bind(statement, blocking)
        return self._calls[statement, blocking]

    def progress(self) -> Call:
        """A call that does nothing but let MPI advance the transfers in flight."""
        return self._method(self._comm, "Iprobe", mpi.api().ANY_SOURCE, UNUSED_TAG)

    def close(self) -> None:
        # After an error, the other ranks may never come.
        while self._windows and sys.exception() is None:
            post, window = self._windows.popitem()
            if not post.kind.fenced:
                window.Unlock_all()
            window.Free()
        self._cleanup.close()
        self._calls.clear()

    def _bind(self, statement: Statement, blocking: bool) -> _Calls:
        op, post = statement.op, statement.action
        assert isinstance(post, Post)
        if post.kind.family == "collective":
            return self._collective(post, blocking)
        if post.kind.family == "one-sided":
            return self._one_sided(post)
        tag = self._tags[op.message]
        if not (blocking and op.blocking):
            return self._persistent(post, tag)
        posts = [post, self._receives[op.message, op.when]] if op.blocking == "Sendrecv" else [post]
        return self._blocking_message(op.blocking, posts, tag), None

    def _method(self, owner: Any, name: str, *arguments: Any) -> Call:
        """A call of mpi4py's method or, for the native executor, of the C function behind it."""
        if self._native:
            from dse.execute.native import messages

            return messages.method(owner, name, *arguments)
        return partial(getattr(owner, name), *arguments)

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
            if run.length >= _LARGE_COUNT and mpi.api().Get_version() < (4, 0):
                raise ProgramError(
                    f"A message of {run.length:,} elements needs MPI 4, which {mpi.library()} "
                    f"lacks. Send '{buffer.name}' in parts of fewer than {_LARGE_COUNT:,}."
                )
            return [array[run.start : run.start + run.length], run.length, datatype]
        for length, stride in reversed(axes_of(buffer)):
            rows = datatype.Create_hvector(length, 1, stride * buffer.dtype.itemsize)
            datatype = self._committed(rows)
        return [array, 1, datatype]

    def _blocking_message(self, name: str, posts: list[Post], tag: int) -> Call | None:
        if not any(post.runs for post in posts):
            return None
        arguments = []
        for post in posts:
            if post.runs:
                arguments += [self._stretch(post.local, post.runs[0]), post.runs[0].peer, tag]
            else:
                arguments += [[np.empty(0, np.uint8), 0, mpi.api().BYTE], mpi.api().PROC_NULL, tag]
        if any(run.length >= _LARGE_COUNT for post in posts for run in post.runs):
            return partial(getattr(self._comm, name), *arguments)
        return self._method(self._comm, name, *arguments)

    def _persistent(self, post: Post, tag: int) -> _Calls:
        create, requests = getattr(self._comm, post.kind.call), []
        for run in post.runs:
            requests.append(create(self._stretch(post.local, run), run.peer, tag))
            self._cleanup.callback(requests[-1].Free)
        if not requests:
            return None, None
        if self._native:
            from dse.execute.native import messages

            return self._cleanup.enter_context(messages.persistent(requests))
        kind = mpi.api().Prequest
        return partial(kind.Startall, requests), partial(kind.Waitall, requests)

    def _collective(self, post: Post, blocking: bool) -> _Calls:
        # Persistent collectives need MPI 4, which many sites lack.
        if not post.members:
            return None, None
        if post.reduction:
            dtype = post.buffers["send"].dtype
            if not mpi.api().Datatype.fromcode(dtype.char):
                raise ProgramError(f"{mpi.library()} has no type for {dtype}, so cannot reduce it.")
        kind, comm = post.kind, self._comm if post.comm is None else post.comm
        call = kind.blocking_call if blocking else kind.call
        values = {name: self._argument(name, value) for name, value in post.arguments().items()}
        if self._native and all(buffer.size < _LARGE_COUNT for buffer in post.buffers.values()):
            from dse.execute.native import messages

            in_c = [*(values[name] for name in kind.arguments), comm]
            return (messages.call(call, *in_c), None) if blocking else messages.posted(call, *in_c)
        given = (_for_mpi4py(kind, values, name) for name in kind.python_arguments)
        begin = partial(getattr(comm, call), *given)
        if blocking:
            return begin, None
        in_flight: list[Any] = []
        return lambda: in_flight.append(begin()), lambda: in_flight.pop().Wait()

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

        def scattered(places: Sequence[int], lengths: Sequence[int]) -> Any:
            in_bytes = [place * local.dtype.itemsize for place in places]
            return self._committed(element.Create_hindexed(lengths, in_bytes))

        by_peer = defaultdict(list)
        for peer, *run in post.runs:
            by_peer[peer].append(run)
        if not by_peer and not kind.fenced:
            return None, None
        end = self._method(window, "Fence", 0) if kind.fenced else self._method(window, "Flush_all")
        calls = [end] if kind.fenced else []
        # One call for each peer, however its runs are scattered.
        for peer, runs in by_peer.items():
            starts, lengths, offsets = zip(*runs, strict=True)
            here, there = scattered(starts, lengths), scattered(offsets, lengths)
            target = [np.intp(0), 1, there]
            calls.append(self._method(window, kind.call, [array, 1, here], peer, target))
        return self._executor.in_turn(calls), end


def _for_mpi4py(kind: TransferKind, values: Mapping[str, Any], name: str) -> Any:
    value = values[name]
    if not hasattr(value, "dtype"):
        return value
    if f"{name}_counts" in kind.arguments:
        return [value, values[f"{name}_counts"], values[f"{name}_offsets"], values["type"]]
    return [value, values["type"]]

"""Bind posts and waits to MPI calls. Messages use persistent requests, made once for the run."""

import sys
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from dse import mpi
from dse.core.transfers import TransferKind
from dse.core.wiring import IN_PLACE
from dse.errors import ProgramError
from dse.execute.memory import Memory
from dse.program.buffers import Array, Buffer
from dse.program.kernels import Call
from dse.program.planning.plan import Plan
from dse.program.statements import Post, Statement, Stretch

_Calls = tuple[Call | None, Call | None]


def flat(memory: Memory, buffer: Buffer) -> Array:
    """The buffer as one run of memory, as copies and messages need it."""
    array = memory.array(buffer)
    if not array.flags.c_contiguous:
        raise ProgramError(f"'{buffer.name}' is a view with gaps. Pack it with a kernel first.")
    return array.reshape(-1)


class Transfers:
    """Making and closing it are collective if the program has a get or a put."""

    def __init__(self, plan: Plan, memory: Memory, comm: mpi.Comm, native: bool) -> None:
        self._native = native
        self._memory = memory
        self._comm = comm
        # A tag for each message, since a periodic halo sends several to one peer.
        messages = dict.fromkeys(each.op.message for each in plan.statements)
        self._tags = {message: tag for tag, message in enumerate(messages)}
        self._calls: dict[Statement, _Calls] = {}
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

    def close(self) -> None:
        # After an error, the other ranks may never come.
        while self._windows and sys.exception() is None:
            post, window = self._windows.popitem()
            if not post.kind.fenced:
                window.Unlock_all()
            window.Free()
        self._cleanup.close()
        self._calls.clear()

    def _typed(self, buffer: Buffer) -> tuple[Array, Any]:
        """The buffer, indexed by element, and the MPI datatype of an element."""
        array, api = flat(self._memory, buffer), mpi.api()
        if buffer.dtype.fields is None:
            return array, api.Datatype.fromcode(buffer.dtype.char)
        size = buffer.dtype.itemsize
        records = array.view(np.uint8).reshape(buffer.size, size)
        return records, self._committed(api.BYTE.Create_contiguous(size))

    def _committed(self, datatype: Any) -> Any:
        self._cleanup.callback(datatype.Free)
        return datatype.Commit()

    def _message(self, tag: int, post: Post) -> _Calls:
        array, datatype = self._typed(post.local)
        create, requests = getattr(self._comm, post.kind.call), []
        for peer, start, length, _ in post.runs:
            requests.append(create([array[start : start + length], datatype], peer, tag))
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
        comm, kind = self._comm if post.comm is None else post.comm, post.kind
        values = {name: self._argument(name, value) for name, value in post.arguments().items()}
        # Only mpi4py knows whether this library has calls for larger counts.
        if self._native and all(buffer.size < 2**31 for buffer in post.buffers.values()):
            from dse.execute.native.messages import collective

            given = (values[name] for name in kind.arguments)
            return collective(
                kind.call, [np.array(v, np.intc) if isinstance(v, list) else v for v in given], comm
            )
        begin = partial(
            getattr(comm, kind.call), *(_for_mpi4py(kind, values, n) for n in kind.python_arguments)
        )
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
            return in_turn([end] * kind.fenced + issue), end
        move = getattr(window, kind.call)
        steps = [window.Fence] * kind.fenced
        steps += [partial(move, [array, 1, a], peer, (0, 1, b)) for a, peer, b in moves]
        return lambda: [step() for step in steps], window.Fence if kind.fenced else window.Flush_all


def _for_mpi4py(kind: TransferKind, values: Mapping[str, Any], name: str) -> Any:
    value = values[name]
    if not hasattr(value, "dtype"):
        return value
    if f"{name}_counts" in kind.arguments:
        return [value, values[f"{name}_counts"], values[f"{name}_offsets"], values["type"]]
    return [value, values["type"]]

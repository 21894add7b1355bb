"""Bind posts and waits to MPI calls. Messages use persistent requests, made once for the run."""

from contextlib import ExitStack
from functools import partial
from typing import Any

from dse import mpi
from dse.errors import ProgramError
from dse.execute.memory import Memory
from dse.program.buffers import Array, Buffer
from dse.program.kernels import Call
from dse.program.plan import Plan
from dse.program.statements import Post, Statement

_Calls = tuple[Call | None, Call | None]


def flat(memory: Memory, buffer: Buffer) -> Array:
    """The buffer as one run of memory, as copies and messages need it."""
    array = memory.array(buffer)
    if not array.flags.c_contiguous:
        raise ProgramError(f"'{buffer.name}' is a view with gaps. Pack it with a kernel first.")
    return array.reshape(-1)


class Transfers:
    def __init__(self, plan: Plan, memory: Memory, comm: mpi.Comm, native: bool) -> None:
        self._native = native
        self._memory = memory
        self._comm = comm
        # A tag for each message, since a periodic halo sends several to one peer.
        messages = dict.fromkeys(each.op.message for each in plan.statements)
        self._tags = {message: tag for tag, message in enumerate(messages)}
        self._calls: dict[Statement, _Calls] = {}
        self._cleanup = ExitStack()

    def calls(self, statement: Statement) -> _Calls:
        """The call that starts a post's transfer, and the call that completes it."""
        post = statement.action
        assert isinstance(post, Post)
        if statement not in self._calls:
            arrays = [flat(self._memory, each) for each in statement.reads + statement.writes]
            bind = self._message if statement.op.transfer in ("send", "recv") else self._collective
            self._calls[statement] = bind(statement, post, arrays)
        return self._calls[statement]

    def close(self) -> None:
        self._cleanup.close()
        self._calls.clear()

    def _message(self, statement: Statement, post: Post, arrays: list[Array]) -> _Calls:
        create = self._comm.Send_init if statement.op.transfer == "send" else self._comm.Recv_init
        requests, start = [], 0
        for peer, count in post.peers:
            run = arrays[0][start : start + count]
            requests.append(create(run, peer, self._tags[statement.op.message]))
            self._cleanup.callback(requests[-1].Free)
            start += count
        if not requests:
            return None, None
        if self._native:
            from dse.execute.native.messages import persistent

            return self._cleanup.enter_context(persistent(requests))
        kind = mpi.api().Prequest
        return partial(kind.Startall, requests), partial(kind.Waitall, requests)

    def _collective(self, _: Statement, post: Post, arrays: list[Array]) -> _Calls:
        # Persistent collectives need MPI 4, which many sites lack.
        name = "Iallreduce" if post.reduction else "Ibcast"
        last = getattr(mpi.api(), post.reduction.upper()) if post.reduction else post.root
        # Only mpi4py knows whether this library has calls for larger counts.
        if self._native and arrays[0].size < 2**31:
            from dse.execute.native.messages import collective

            return collective(name, arrays, last, self._comm)
        begin = partial(getattr(self._comm, name), *arrays, last)
        in_flight: list[Any] = []
        return lambda: in_flight.append(begin()), lambda: in_flight.pop().Wait()

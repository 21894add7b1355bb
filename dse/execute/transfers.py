"""Bind posts and waits to MPI calls. Messages use persistent requests, made once for the run."""

from functools import partial
from typing import Any

from dse import mpi
from dse.errors import ProgramError
from dse.execute.memory import Memory
from dse.program.buffers import Array, Buffer
from dse.program.kernels import Call
from dse.program.plan import Plan
from dse.program.statements import Post, Statement


def flat(memory: Memory, buffer: Buffer) -> Array:
    """The buffer as one run of memory, as copies and messages need it."""
    array = memory.array(buffer)
    if not array.flags.c_contiguous:
        raise ProgramError(f"'{buffer.name}' is a view with gaps. Pack it with a kernel first.")
    return array.reshape(-1)


class Transfers:
    def __init__(self, plan: Plan, memory: Memory, comm: mpi.Comm) -> None:
        self._memory = memory
        self._comm = comm
        # A tag for each message, since a periodic halo sends several to one peer.
        messages = dict.fromkeys(each.op.message for each in plan.statements)
        self._tags = {message: tag for tag, message in enumerate(messages)}
        self._calls: dict[Statement, tuple[Call, Call]] = {}
        self._persistent: list[Any] = []

    def calls(self, statement: Statement) -> tuple[Call, Call]:
        """The call that starts a post's transfer, and the call that completes it."""
        post = statement.action
        assert isinstance(post, Post)
        if statement not in self._calls:
            arrays = [flat(self._memory, each) for each in statement.reads + statement.writes]
            bind = self._message if statement.op.transfer in ("send", "recv") else self._collective
            self._calls[statement] = bind(statement, post, arrays)
        return self._calls[statement]

    def close(self) -> None:
        while self._persistent:
            self._persistent.pop().Free()
        self._calls.clear()

    def _message(self, statement: Statement, post: Post, arrays: list[Array]) -> tuple[Call, Call]:
        create = self._comm.Send_init if statement.op.transfer == "send" else self._comm.Recv_init
        requests, start = [], 0
        for peer, count in post.peers:
            run = arrays[0][start : start + count]
            requests.append(create(run, peer, self._tags[statement.op.message]))
            start += count
        self._persistent += requests
        kind = mpi.api().Prequest
        return partial(kind.Startall, requests), partial(kind.Waitall, requests)

    def _collective(self, _: Statement, post: Post, arrays: list[Array]) -> tuple[Call, Call]:
        # Persistent collectives need MPI 4, which many sites lack.
        if post.reduction:
            operation = getattr(mpi.api(), post.reduction.upper())
            begin = partial(self._comm.Iallreduce, *arrays, operation)
        else:
            begin = partial(self._comm.Ibcast, *arrays, post.root)
        in_flight: list[Any] = []
        return lambda: in_flight.append(begin()), lambda: in_flight.pop().Wait()

"""The builder's MPI calls, under mpi4py's names. Each posts a transfer and returns its request.

A collective works in place if it is given one buffer twice, or `MPI.IN_PLACE` for either. A buffer
that only the root uses may be None elsewhere.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from dse.core.structure import compatible
from dse.core.transfers import KINDS
from dse.errors import unknown_name
from dse.program.buffers import Buffer
from dse.program.builder import posts
from dse.program.builder.posts import Comm, Counts, Peers, Runs
from dse.program.builder.recorder import Recorder
from dse.program.post import Post
from dse.program.statements import Request, Statement, Wait
from dse.program.user_code import caller, located, refusal

_MAKERS: dict[str, Callable[..., Post]] = {
    "message": posts.message,
    "collective": posts.collective,
    "one-sided": posts.one_sided,
}


class Keywords(TypedDict, total=False):
    """What every transfer takes."""

    name: str  # Tells it from other transfers of its kind, and pairs a send with its receive.
    comm: Comm  # Ranks and roots are then this communicator's.
    blocking: bool  # The application makes the blocking call, which needs no `wait`.
    at: str | None  # Where it stands in the application.


class Communication(Recorder):
    def send(self, buffer: Buffer, to: Peers, **keywords: Unpack[Keywords]) -> Request:
        """To a rank, to nobody (None or PROC_NULL), or in runs of {rank: count} elements.

        It pairs with the receive of the same `name`, and becomes the op post_send[_name].
        """
        return self._post("send", keywords, buffer, to)

    def receive(self, buffer: Buffer, source: Peers, **keywords: Unpack[Keywords]) -> Request:
        """Post the receive that pairs with the send of the same `name`."""
        return self._post("recv", keywords, buffer, source)

    recv = receive

    def exchange(
        self, out: Buffer, into: Buffer, *, to: Peers, source: Peers, **keywords: Unpack[Keywords]
    ) -> tuple[Request, Request]:
        """A send and its receive. With `blocking`, they are one MPI_Sendrecv."""
        send = self._post("send", keywords, out, to, call="Sendrecv")
        return send, self._post("recv", keywords, into, source, call="Sendrecv")

    def get(
        self, window: Buffer, into: Buffer, source: Runs, **keywords: Unpack[Keywords]
    ) -> Request:
        """Fill `into` from peers' `window`: from a rank's start, or by (rank, offset, count)."""
        return self._post("get", keywords, window, into, source)

    def put(self, out: Buffer, window: Buffer, to: Runs, **keywords: Unpack[Keywords]) -> Request:
        """Write `out` into peers' `window`: at a rank's start, or by (rank, offset, count)."""
        return self._post("put", keywords, out, window, to)

    def barrier(self, **keywords: Unpack[Keywords]) -> Request:
        """Its wait ends once all ranks have posted it. It has no buffer, so place it by `order`."""
        return self._post("barrier", keywords, None, None)

    def broadcast(self, buffer: Buffer, root: int = 0, **keywords: Unpack[Keywords]) -> Request:
        """Copy the root's contents into every rank's buffer."""
        return self._post("bcast", keywords, buffer, buffer, root=root)

    bcast = broadcast

    def reduce(
        self,
        local: Buffer,
        total: Buffer | None,
        op: Any = "sum",
        root: int = 0,
        **keywords: Unpack[Keywords],
    ) -> Request:
        """Combine all ranks' `local` into the root's `total`."""
        return self._post("reduce", keywords, local, total, op=op, root=root)

    def allreduce(
        self, local: Buffer, total: Buffer, op: Any = "sum", **keywords: Unpack[Keywords]
    ) -> Request:
        """Combine by sum, prod, min, max, land, lor, band, bor or bxor, or mpi4py's like op."""
        return self._post("allreduce", keywords, local, total, op=op)

    def reduce_scatter(
        self,
        local: Buffer,
        total: Buffer,
        counts: Counts = None,
        op: Any = "sum",
        **keywords: Unpack[Keywords],
    ) -> Request:
        """Combine, and give rank r the r-th run of the result: `counts[r]` long, or all alike."""
        if counts is None:
            return self.reduce_scatter_block(local, total, op, **keywords)
        return self._post("reduce_scatter", keywords, local, total, op=op, sent=counts)

    def reduce_scatter_block(
        self, local: Buffer, total: Buffer, op: Any = "sum", **keywords: Unpack[Keywords]
    ) -> Request:
        """`reduce_scatter`, in equal runs."""
        return self._post("reduce_scatter_block", keywords, local, total, op=op)

    def gather(
        self, out: Buffer, into: Buffer | None, root: int = 0, **keywords: Unpack[Keywords]
    ) -> Request:
        """Lay all ranks' `out` end to end in the root's `into`."""
        return self._post("gather", keywords, out, into, root=root)

    def gatherv(
        self,
        out: Buffer,
        into: Buffer | None,
        counts: Counts,
        root: int = 0,
        **keywords: Unpack[Keywords],
    ) -> Request:
        """`gather`, with `counts[r]` elements from rank r."""
        return self._post("gatherv", keywords, out, into, root=root, received=counts)

    def allgather(self, out: Buffer, into: Buffer, **keywords: Unpack[Keywords]) -> Request:
        """Lay all ranks' `out` end to end in every rank's `into`."""
        return self._post("allgather", keywords, out, into)

    def allgatherv(
        self, out: Buffer, into: Buffer, counts: Counts, **keywords: Unpack[Keywords]
    ) -> Request:
        """`allgather`, with `counts[r]` elements from rank r."""
        return self._post("allgatherv", keywords, out, into, received=counts)

    def scatter(
        self, out: Buffer | None, into: Buffer, root: int = 0, **keywords: Unpack[Keywords]
    ) -> Request:
        """Give rank r the r-th run of the root's `out`."""
        return self._post("scatter", keywords, out, into, root=root)

    def scatterv(
        self,
        out: Buffer | None,
        into: Buffer,
        counts: Counts,
        root: int = 0,
        **keywords: Unpack[Keywords],
    ) -> Request:
        """`scatter`, with `counts[r]` elements for rank r."""
        return self._post("scatterv", keywords, out, into, root=root, sent=counts)

    def alltoall(self, out: Buffer, into: Buffer, **keywords: Unpack[Keywords]) -> Request:
        """Send the r-th run of `out` to rank r, and receive the r-th run of `into` from it."""
        return self._post("alltoall", keywords, out, into)

    def alltoallv(
        self,
        out: Buffer,
        into: Buffer,
        send_counts: Iterable[int],
        receive_counts: Iterable[int],
        **keywords: Unpack[Keywords],
    ) -> Request:
        """`alltoall`, in runs of these lengths."""
        return self._post(
            "alltoallv", keywords, out, into, sent=send_counts, received=receive_counts
        )

    def wait(self, *requests: Request, at: str | None = None) -> None:
        """Complete transfers, each in an op named like its post: wait_send, wait_recv, ..."""
        with located(at):
            for request in requests:
                if not isinstance(request, Request):
                    raise refusal(f"wait takes requests, as separate arguments, not {request!r}.")
                if request._post.op.blocking:
                    raise refusal(f"{request._post} is blocking, so it needs no wait.")
                self._wait(request._post)

    def _post(
        self, transfer: str, keywords: Keywords, *given: Any, call: str = "", **terms: Any
    ) -> Request:
        with located(keywords.get("at")):
            for keyword in keywords.keys() - Keywords.__optional_keys__:
                raise refusal(str(unknown_name("keyword", keyword, Keywords.__annotations__)))
            name, comm, kind = keywords.get("name", ""), keywords.get("comm"), KINDS[transfer]
            if comm is not None and not hasattr(type(comm), "Get_group"):
                raise refusal(f"comm must be a communicator, not {comm!r}.")
            post = replace(_MAKERS[kind.family](transfer, *given, **terms), comm=comm)
            suffix = f"_{name}" if name != "" else ""
            message = self._numbered(("message" if kind.partner else transfer) + suffix)
            op = self._op(f"post_{transfer}{suffix}", "post", group=f"post_{transfer}")
            op = replace(op, message=message, transfer=transfer)
            if keywords.get("blocking"):
                posts.check_can_block(post)
                op = replace(op, blocking=call or kind.blocking_call)
            self._add(posted := Statement(op, post))
            if op.blocking:
                self._end_blocking(posted)
            return Request(posted)

    def _end_blocking(self, post: Statement) -> None:
        """Where both sides of a message block, the first one's wait follows the second's post."""
        statements = self._draft.statements
        last = statements[-2].op if len(statements) > 1 else post.op
        same_message = (last.message, last.when) == (post.op.message, post.op.when)
        if last.kind == "wait" and last.blocking and same_message:
            statements[-2:] = post, statements[-2]
        self._wait(post)

    def _wait(self, post: Statement) -> None:
        group = f"{(post.op.group or '').rpartition('post_')[0]}wait_{post.op.transfer}"
        name = group + post.op.name.removeprefix(post.op.group or "")
        if not compatible(post.op.when, dict(self._when)):
            raise refusal(f"{name} waits for {post}, which belongs to a rival alternative.")
        when = tuple(dict.fromkeys(post.op.when + self._when))
        op = replace(post.op, name=name, kind="wait", group=group, when=when, source=caller())
        self._add(Statement(op, Wait(post)))

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            # People type Iallreduce, Bcast and Waitall.
            known = (each for each in dir(type(self)) if each[0] != "_")
            raise AttributeError(str(unknown_name("call of a Program", name, known)))

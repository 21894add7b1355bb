"""Every kind of transfer. A new collective is one entry here, and a name for it in the builder."""

from typing import Literal, NamedTuple

Side = Literal["send", "receive"]
# Polling probes for this tag, which no message has: a probe that finds one may advance no other.
UNUSED_TAG = 32767


class TransferKind(NamedTuple):
    """A message is persistent requests, a collective one request, and the rest use a window."""

    family: Literal["message", "collective", "one-sided"]
    noun: str  # For users.
    call: str  # mpi4py's method. In C it is MPI_{call}.
    # The sides whose buffer is cut into a run for each peer. Others are taken whole.
    split: tuple[Side, ...] = ()
    # A collective's arguments in C, before the communicator and the request.
    signature: str = ""
    at_root: Side | None = None  # The side that only the root has.
    partner: str | None = None  # The kind that the peers post, where it is another.
    fenced: bool = False  # Its post and its wait each block until all ranks are there.
    unfenced: str | None = None  # The kind that will do if no op changes the window.
    trips: int = 1  # How often it pays the network's latency.
    passes: int = 1  # How often its buffer crosses the network.

    @property
    def blocking_call(self) -> str:
        """Of a message or a collective."""
        return self.call.removesuffix("_init").removeprefix("I").capitalize()

    @property
    def arguments(self) -> list[str]:
        return self.signature.split()

    @property
    def python_arguments(self) -> list[str]:
        """mpi4py takes a buffer's counts, offsets and type along with it."""
        loose = {"send", "receive", "buffer", "counts", "op", "root"}
        return [name for name in self.arguments if name in loose]

    @property
    def varying(self) -> bool:
        """Whether a collective's runs may differ in length."""
        return "counts" in self.signature

    @property
    def receives(self) -> bool:
        """Whether its wait is sure to last until the data has arrived."""
        return self.partner is None or "receive" in self.split

    @property
    def has_send_buffer(self) -> bool:
        return "buffer" not in self.arguments


def _collective(
    noun: str, call: str, split: tuple[Side, ...], signature: str, at_root: Side | None = None
) -> TransferKind:
    return TransferKind("collective", noun, call, split, signature, at_root)


_OUT: tuple[Side, ...] = ("send",)
_IN: tuple[Side, ...] = ("receive",)
_SEND, _SEND_V = "send count type", "send send_counts send_offsets type"
_RECEIVE, _RECEIVE_V = "receive count type", "receive receive_counts receive_offsets type"
_REDUCE = "send receive count type op"

KINDS = {
    "send": TransferKind("message", "send", "Send_init", _OUT, partner="recv"),
    "recv": TransferKind("message", "receive", "Recv_init", _IN, partner="send"),
    "barrier": _collective("barrier", "Ibarrier", (), ""),
    "bcast": _collective("broadcast", "Ibcast", (), "buffer count type root", "send"),
    "reduce": _collective("reduce", "Ireduce", (), f"{_REDUCE} root", "receive"),
    # It moves as much as a reduce-scatter and an allgather together.
    "allreduce": _collective("allreduce", "Iallreduce", (), _REDUCE)._replace(passes=2),
    "reduce_scatter_block": _collective("reduce-scatter", "Ireduce_scatter_block", _OUT, _REDUCE),
    "reduce_scatter": _collective(
        "reduce-scatter", "Ireduce_scatter", _OUT, "send receive counts type op"
    ),
    "gather": _collective("gather", "Igather", _IN, f"{_SEND} {_RECEIVE} root", "receive"),
    "gatherv": _collective("gather", "Igatherv", _IN, f"{_SEND} {_RECEIVE_V} root", "receive"),
    "scatter": _collective("scatter", "Iscatter", _OUT, f"{_SEND} {_RECEIVE} root", "send"),
    "scatterv": _collective("scatter", "Iscatterv", _OUT, f"{_SEND_V} {_RECEIVE} root", "send"),
    "allgather": _collective("allgather", "Iallgather", _IN, f"{_SEND} {_RECEIVE}"),
    "allgatherv": _collective("allgather", "Iallgatherv", _IN, f"{_SEND} {_RECEIVE_V}"),
    "alltoall": _collective("alltoall", "Ialltoall", _OUT + _IN, f"{_SEND} {_RECEIVE}"),
    "alltoallv": _collective("alltoall", "Ialltoallv", _OUT + _IN, f"{_SEND_V} {_RECEIVE_V}"),
    "put": TransferKind("one-sided", "put", "Put", _OUT, fenced=True),
    "get": TransferKind(
        "one-sided", "get", "Get", _IN, fenced=True, unfenced="passive_get", trips=2
    ),
    "passive_get": TransferKind("one-sided", "get", "Get", _IN, trips=2),
}

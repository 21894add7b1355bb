"""Each kernel under the machine's roof, and a lower bound on the time of any schedule."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import networkx as nx

from dse.core.drift import corrected_roof
from dse.core.record import Record
from dse.core.schedule import Schedule
from dse.core.structure import Op, Structure
from dse.model.timeline.messages import Message, messages

if TYPE_CHECKING:
    from dse.model.timeline.platform import Platform

# Of the floor. The two launches that a cut adds would eat a smaller gain.
_WORTH_CUTTING = 0.05


class KernelCost(NamedTuple):
    name: str
    seconds: float  # Run alone.
    flops: float
    bytes: float
    share: float  # Of the roof above it. Over 1 for a kernel that runs from cache.


@dataclass(frozen=True)
class Roofline:
    bandwidth: float  # Per rank, as is `flops`.
    flops: float
    method: str
    domains: tuple[Mapping[str, Any], ...]
    trial: int  # The one whose choices and parameters were used.
    kernels: tuple[KernelCost, ...]  # Those that declare their work, longest first.
    alone: Mapping[str, float]  # The time of every op that was run alone.
    working_set: int = 0  # The bytes of that trial's buffers, on the rank with most.


_Kind = Literal["chain", "memory", "arithmetic", "host", "network", "device"]


class LowerBound(NamedTuple):
    kind: _Kind
    seconds: float
    ops: tuple[str, ...]  # What it consists of, longest first; for a chain, in order.
    valid: bool  # False if a timed schedule, or a kernel run alone, has beaten its premise.


class Cut(NamedTuple):
    """What would come of launching apart the few rows that tie some kernels to messages."""

    shares: Mapping[str, float]  # Of each kernel's cells.
    seconds: float  # The floor after it.
    gain: float  # What it takes off the longest chain, as far as the other bounds allow.


@dataclass(frozen=True)
class Floor:
    """It holds for the choices and parameters of `trial`."""

    trial: int
    modelled: bool  # The times of the ops come from the timeline model, not from measurement.
    bounds: tuple[LowerBound, ...]
    op_seconds: Mapping[str, float]
    cut: Cut | None = None  # One that the search was not offered.

    @property
    def binding(self) -> LowerBound | None:
        valid = (bound for bound in self.bounds if bound.valid)
        return max(valid, key=lambda bound: bound.seconds, default=None)


def roofline(record: Record) -> Roofline | None:
    line = corrected_roof(record)
    if line is None or not (line.bandwidth > 0 and line.flops > 0):
        return None
    schedule = record.trials[line.trial].schedule
    # A copy crosses the bus and a host op may use other memory, so neither is under this roof.
    kinds = {op.name: op.kind for op in record.header.structure.active_ops(schedule.choices)}
    kernels = []
    for op in line.ops:
        flops, traffic = op.flops or 0, op.bytes or 0
        least = max(flops / line.flops, traffic / line.bandwidth)
        if kinds.get(op.name) == "kernel" and least and op.seconds:
            kernels.append(KernelCost(op.name, op.seconds, flops, traffic, least / op.seconds))
    return Roofline(
        line.bandwidth,
        line.flops,
        line.method,
        tuple(line.domains),
        line.trial,
        tuple(sorted(kernels, key=lambda kernel: -kernel.seconds)),
        {op.name: op.seconds or 0.0 for op in line.ops},
        line.working_set,
    )


def measured_floor(record: Record, roof: Roofline, fastest: float) -> Floor:
    """From the ops run alone. `fastest` is the least time that any schedule was seen to take."""
    structure, choices = record.header.structure, record.trials[roof.trial].schedule.choices
    graph, alone = structure.graph(structure.unsynced(choices)), dict(roof.alone)
    for message in messages(structure, choices):
        # A message that was run alone is listed under a wait. Only its receiver is sure to wait.
        if flight := sum(alone.pop(op.name, 0) for op in message.waits if op.kind == "wait"):
            receivers = (op for op in message.waits if op.transfer_kind.receives)
            alone[_add_transfer(graph, message, receivers)] = flight
    seconds, chain = _longest_chain(graph, alone)
    iterations = structure.iterations(choices)
    seconds /= iterations
    bounds = [LowerBound("chain", seconds, chain, seconds <= fastest)]
    work: dict[_Kind, dict[str, float]] = {
        "memory": {kernel.name: kernel.bytes / roof.bandwidth for kernel in roof.kernels},
        "arithmetic": {kernel.name: kernel.flops / roof.flops for kernel in roof.kernels},
    }
    for kind, least in work.items():
        total = sum(least.values()) / iterations
        under_roof = all(least[name] <= roof.alone[name] for name in least)
        bounds.append(
            LowerBound(kind, total, _longest_first(least), under_roof and total <= fastest)
        )
    bounds = [bound for bound in bounds if bound.seconds > 0]
    return Floor(roof.trial, False, tuple(bounds), alone, _cut(graph, alone, bounds, iterations))


def modelled_floor(
    structure: Structure, platform: "Platform", trial: int, schedule: Schedule, fastest: float
) -> Floor:
    """From the model's time for each op and message, with every sync taken as free."""
    from dse.model.timeline.tasks import Quantity, deciders

    choices = structure.unsynced(schedule.choices)
    ops = structure.active_ops(choices)
    relevant = deciders(structure)

    def value(role: str, op: Op) -> float:
        made = tuple(pair for pair in schedule.decisions.items() if pair[0] in relevant[op.name])
        return platform.value(Quantity(role, op, made if role in ("seconds", "transfer") else ()))

    seconds = {op.name: value("seconds", op) for op in ops}
    host = {op.name: value("launch", op) if op.on_stream else seconds[op.name] for op in ops}
    graph, network = structure.graph(choices), {}
    for message in messages(structure, schedule.choices):
        name = _add_transfer(graph, message, message.waits)
        network[name] = value("transfer", message.transfer)
        seconds[name] = network[name] + min(value("latency", op) for op in message.posts)
    length, chain = _longest_chain(graph, seconds)
    device = {op.name: seconds[op.name] * value("share", op) for op in ops if op.on_stream}
    sums: dict[_Kind, dict[str, float]] = {"host": host, "network": network, "device": device}
    totals: list[tuple[_Kind, float, tuple[str, ...]]] = [("chain", length, chain)]
    totals += [(kind, sum(each.values()), _longest_first(each)) for kind, each in sums.items()]
    count = structure.iterations(schedule.choices)
    bounds = [
        LowerBound(kind, total / count, names, total / count <= fastest)
        for kind, total, names in totals
        if total > 0
    ]
    return Floor(trial, True, tuple(bounds), seconds, _cut(graph, seconds, bounds, count))


def _cut(
    graph: nx.DiGraph, seconds: Mapping[str, float], bounds: list[LowerBound], iterations: int
) -> Cut | None:
    """Split each kernel that has slivers: one node for those, and one for the rest."""
    before, chain = _longest_chain(graph, seconds)
    split, times, shares = graph.copy(), dict(seconds), {}
    for name, op in graph.nodes(data="op"):
        slivers = dict(op.slivers) if op else {}
        ties = [(a, b) for a, b in split.in_edges(name) if a in slivers]
        ties += [(a, b) for a, b in split.out_edges(name) if b in slivers]
        if not ties:
            continue
        shares[name] = min(sum(slivers[a if b == name else b] for a, b in ties), 1)
        edges = f"the edges of {name}"
        split.add_edges_from([(each, edges) for each in split.pred[name]])
        split.add_edges_from([(edges, each) for each in split.succ[name]])
        split.remove_edges_from(ties)
        times[edges] = times.get(name, 0) * shares[name]
        times[name] = times.get(name, 0) - times[edges]
    others = [bound.seconds for bound in bounds if bound.valid and bound.kind != "chain"]
    after = max([_longest_chain(split, times)[0] / iterations, *others])
    on_chain = {name: share for name, share in shares.items() if name in chain}
    if not on_chain or after > (1 - _WORTH_CUTTING) * before / iterations:
        return None
    return Cut(on_chain, after, before / iterations - after)


def _add_transfer(graph: nx.DiGraph, message: Message, waits: Iterable[Op]) -> str:
    """Put a node between the message's posts and these waits, and return its name."""
    name = f"the transfer of {' and '.join(op.name for op in message.posts)}"
    graph.add_edges_from((op.name, name) for op in message.posts)
    graph.add_edges_from((name, op.name) for op in waits)
    return name


def _longest_chain(
    graph: nx.DiGraph, seconds: Mapping[str, float]
) -> tuple[float, tuple[str, ...]]:
    ends: dict[str, tuple[float, tuple[str, ...]]] = {}
    for name in nx.topological_sort(graph):
        start, chain = max(map(ends.__getitem__, graph.pred[name]), default=(0.0, ()))
        ends[name] = start + seconds.get(name, 0), (*chain, name)
    return max(ends.values(), default=(0.0, ()))


def _longest_first(seconds: Mapping[str, float]) -> tuple[str, ...]:
    return tuple(sorted(seconds, key=lambda name: -seconds[name]))

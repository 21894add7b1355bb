"""What is known of a program without running it: ops, edges and open decisions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Generic, Literal, TypeVar

import networkx as nx

from dse.core.restrictions import Restriction, can_be_met, given
from dse.core.schedule import Assignment, Schedule, Value
from dse.core.transfers import KINDS, TransferKind

OpKind = Literal["kernel", "copy", "host", "post", "wait", "sync"]
NORMAL, HIGH = "normal", "high"
KEPT, DELETED = "kept", "deleted"  # The values of a choice over the program's own device syncs.
WHOLE, IN_PIECES = "whole", "in pieces"  # The values of a choice over a cut.
POLLING = "MPI polling"  # A parameter, which is "off" or "on".


@dataclass(frozen=True)
class Op:
    """One op. Several may share a name if they belong to rival alternatives.

    A recorded table tells only kernels from the rest, which are then all of kind `host`.
    """

    name: str
    kind: OpKind
    when: Assignment = ()  # The op exists only under these choices.
    parameters: tuple[str, ...] = ()
    group: str | None = None  # Like ops, which rules may speak of together.
    pin: int | None = None  # Equal pins share a stream, and different pins never do.
    message: str | None = None  # Shared by the posts and waits of one message or collective.
    transfer: str | None = None  # A key of `KINDS`.
    flops: float | None = None  # On the rank that has most, as is `bytes`.
    bytes: float | None = None  # Memory traffic of a kernel; the size of a copy or message.
    touched: float | None = field(default=None, compare=False)  # The bytes that it declares.
    source: str = field(default="", compare=False)  # file:line
    staging: bool = False  # A copy that dse added because MPI cannot reach device memory.
    function: str | None = field(default=None, compare=False)  # The prototype of a CFunction.
    own_comm: bool = False  # A collective on a communicator that the program made.
    excludes: tuple[str, ...] = ()  # Ops that it may precede or follow, but never run beside.
    priority: str | None = None  # The parameter that says whether its stream has `HIGH` priority.
    iteration: int = 0  # Of an unrolled program.
    within_device: bool = field(default=False, compare=False)  # A copy that crosses no bus.
    blocking: str | None = None  # The blocking MPI call that this post or wait was written as.
    rows: tuple[int, int] | None = field(default=None, compare=False)  # Of a Range, on rank 0.
    piece_of: str | None = None  # The kernel that dse cut this piece from.
    portion: float = field(default=1.0, compare=False)  # A piece's share of that kernel's rows.
    # Neighbours on the way to a message that share few of this kernel's cells, with their share.
    slivers: tuple[tuple[str, float], ...] = field(default=(), compare=False)

    @property
    def on_stream(self) -> bool:
        return self.kind in ("kernel", "copy")

    @property
    def value_for(self) -> str | None:
        """The kernel whose `dse.value` this op reads, if dse added it for that."""
        return self.name.partition("_for_")[2] if self.staging and not self.on_stream else None

    @property
    def transfer_kind(self) -> TransferKind:
        """Of a post or a wait."""
        return KINDS[self.transfer or ""]


@dataclass(frozen=True)
class Edge:
    """`before` must be complete when `after` starts."""

    before: str
    after: str
    reason: str
    when: Assignment = ()


@dataclass(frozen=True)
class Decision:
    """Something left to the search. A choice selects ops; a parameter is passed to them."""

    name: str
    kind: Literal["choice", "parameter"]
    values: tuple[Value, ...]  # Ascending, if `ordered`.
    default: Value  # What the program as written uses.
    ordered: bool = False  # Rules may say "at least" and "at most".
    op: str | None = None  # Set when the values name rival kernels of this op.
    of_syncs: bool = False  # It keeps or deletes the device syncs of one line of the program.
    cuts: str | None = None  # The kernel that it launches whole or in pieces.


def holds(when: Assignment, choices: Mapping[str, Value]) -> bool:
    """Whether every condition of `when` is met."""
    return all(name in choices and choices[name] == value for name, value in when)


def compatible(when: Assignment, choices: Mapping[str, Value]) -> bool:
    """Whether `when` can still be met once the remaining choices are made."""
    return all(choices.get(name, value) == value for name, value in when)


_Item = TypeVar("_Item", Op, Edge)


class _Conditional(Generic[_Item]):
    """Ops or edges by their conditions, of which nested alternatives have far fewer."""

    def __init__(self, items: tuple[_Item, ...]) -> None:
        self._items: tuple[_Item, ...] = items
        self.places: dict[Assignment, list[int]] = {}
        for place, item in enumerate(items):
            self.places.setdefault(item.when, []).append(place)

    def active(self, choices: Mapping[str, Value]) -> tuple[_Item, ...]:
        met = [i for when, at in self.places.items() if holds(when, choices) for i in at]
        return tuple(self._items[i] for i in sorted(met))


@dataclass(frozen=True)
class Structure:
    """The ops and edges of every alternative, in the order written."""

    name: str
    ops: tuple[Op, ...]
    edges: tuple[Edge, ...]
    decisions: tuple[Decision, ...] = ()
    observed: bool = False  # The edges are orderings seen in a table, and may be false.
    restrictions: tuple[Restriction, ...] = ()

    def active_ops(self, choices: Mapping[str, Value] | Assignment = ()) -> tuple[Op, ...]:
        return self._ops.active(dict(choices))

    def active_edges(self, choices: Mapping[str, Value] | Assignment = ()) -> tuple[Edge, ...]:
        return self._edges.active(dict(choices))

    @cached_property
    def _ops(self) -> _Conditional[Op]:
        return _Conditional(self.ops)

    @cached_property
    def _edges(self) -> _Conditional[Edge]:
        return _Conditional(self.edges)

    def graph(self, choices: Mapping[str, Value] | Assignment = ()) -> nx.DiGraph:
        """The DAG under some choices. Nodes carry `op`, and edges carry `reason`."""
        graph = nx.DiGraph()
        graph.add_nodes_from((op.name, {"op": op}) for op in self.active_ops(choices))
        for edge in self.active_edges(choices):
            if not graph.has_edge(edge.before, edge.after):
                graph.add_edge(edge.before, edge.after, reason=edge.reason)
        return graph

    @property
    def sync_pairs(self) -> list[tuple[str, str]]:
        """Each (before, after) that some schedule must order, over all alternatives."""
        pairs = [(edge.before, edge.after) for edge in self.edges]
        pairs += [(other, op.name) for op in self.ops for other in op.excludes]
        return list(dict.fromkeys(pairs))

    @cached_property
    def sync_decisions(self) -> tuple[str, ...]:
        return tuple(decision.name for decision in self.decisions if decision.of_syncs)

    def unsynced(self, choices: Mapping[str, Value] | Assignment = ()) -> Assignment:
        """The same choices with the program's own syncs deleted, which changes no data."""
        return tuple(
            (name, DELETED if name in self.sync_decisions else value)
            for name, value in dict(choices).items()
        )

    def blocking_groups(
        self, choices: Mapping[str, Value] | Assignment = ()
    ) -> list[tuple[str, ...]]:
        """The posts and waits of each blocking call. Launched like this in a row, they make it."""
        groups: dict[str | None, list[str]] = {}
        for op in self.active_ops(choices):
            if op.blocking:
                groups.setdefault(op.message, []).append(op.name)
        return [tuple(names) for names in groups.values()]

    def iterations(self, choices: Mapping[str, Value] | Assignment = ()) -> int:
        """How many iterations one schedule covers. Times are divided by it."""
        return 1 + max((op.iteration for op in self.active_ops(choices)), default=0)

    def urgent_streams(self, schedule: Schedule) -> frozenset[int]:
        """The streams that the schedule gives a high priority."""
        raised = {name for name, value in schedule.parameters if value == HIGH}
        ops = {op.name for op in self.active_ops(schedule.choices) if op.priority in raised}
        return frozenset(s.stream for s in schedule.steps if s.op in ops and s.stream is not None)

    def open_decisions(self, made: Mapping[str, Value]) -> Iterator[Decision]:
        """The decisions that still matter after `made`, choices first."""
        possible = {when: at for when, at in self._ops.places.items() if compatible(when, made)}
        used = {name for when in possible for name, _ in when}
        used.update(name for at in possible.values() for i in at for name in self.ops[i].parameters)
        for kind in ("choice", "parameter"):
            for decision in self.decisions:
                if decision.kind == kind and decision.name in used and decision.name not in made:
                    yield decision

    def complete(self, wanted: Mapping[str, Value] | None = None) -> dict[str, Value]:
        """Every decision that matters: as `wanted` where it says, else as written."""
        made: dict[str, Value] = {}
        while decision := next(self.open_decisions(made), None):
            made[decision.name] = (wanted or {}).get(decision.name, decision.default)
        return made

    def allows(self, made: Mapping[str, Value]) -> bool:
        """Whether these values, and some for the other decisions, meet every restriction."""
        if not self.restrictions:
            return True
        left = frozenset(self.restrictions)
        for decision in self.decisions:
            if made.get(decision.name) in decision.values:
                left = given(left, decision.name, decision.values.index(made[decision.name]))
        return can_be_met(left)

    def against(self, made: Mapping[str, Value]) -> str | None:
        """In words, the fewest restrictions that forbid these values. None if they are valid."""
        if self.allows(made):
            return None
        needed = self.restrictions
        for restriction in self.restrictions:
            others = tuple(each for each in needed if each is not restriction)
            needed = needed if replace(self, restrictions=others).allows(made) else others
        names = dict.fromkeys(name for each in needed for name in each.names)
        sources = dict.fromkeys(each.source for each in needed)
        values = ", ".join(f"{name} = {made[name]}" for name in names if name in made)
        subject = values or f"Every combination of {', '.join(names)}"
        noun = "restrictions" if len(sources) > 1 else "restriction"
        return f"{subject} is outside the {noun} at {' and '.join(sources)}."

    def covering(self) -> list[dict[str, Value]]:
        """Complete sets of decisions, with every op under at least one. The first is as written."""
        conditions = dict.fromkeys([(), *(op.when for op in self.ops)])
        completed = (tuple(self.complete(dict(when)).items()) for when in conditions)
        return [dict(made) for made in dict.fromkeys(completed)]

    def split(self, made: Mapping[str, Value]) -> tuple[dict[str, Value], dict[str, Value]]:
        """Part decisions into choices and parameters."""
        names = {decision.name for decision in self.decisions if decision.kind == "choice"}
        choices = {name: value for name, value in made.items() if name in names}
        return choices, {name: value for name, value in made.items() if name not in names}

    @property
    def op_names(self) -> tuple[str, ...]:
        """Each name once, over all alternatives."""
        return tuple(dict.fromkeys(op.name for op in self.ops))

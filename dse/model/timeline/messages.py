"""Which host ops post a message, and which wait for it."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import networkx as nx

from dse.core.schedule import Assignment
from dse.core.structure import Op, Structure


class Message(NamedTuple):
    """It sets out after the last of its posts. All ranks are taken to keep in step."""

    posts: tuple[Op, ...]
    waits: tuple[Op, ...]

    @property
    def transfer(self) -> Op:
        """What the transfer is priced by: the first wait, with the size of the largest post."""
        sizes = [op.bytes for op in (*self.posts, *self.waits) if op.bytes is not None]
        known = self.waits[0].kind == "wait" and sizes
        return replace(self.waits[0], bytes=max(sizes)) if known else self.waits[0]


def messages(structure: Structure, choices: Assignment = ()) -> list[Message]:
    """The messages that a program declares, or those that a table's orderings allow."""
    if structure.observed:
        return _inferred(structure, choices)
    members: dict[str | None, list[Op]] = defaultdict(list)
    for op in structure.active_ops(choices):
        members[op.message].append(op)
    found = (
        Message(*(tuple(op for op in ops if op.kind == kind) for kind in ("post", "wait")))
        for ops in members.values()
    )
    return [message for message in found if message.posts and message.waits]


def markers(graph: nx.DiGraph) -> set[str]:
    """The host ops that come before all other ops, or after all: a table's start and end."""
    firsts = [name for name in graph if not graph.pred[name]]
    lasts = [name for name in graph if not graph.succ[name]]
    alone = {names[0] for names in (firsts, lasts) if len(names) == 1}
    return {name for name in alone if graph.nodes[name]["op"].kind == "host"}


def _inferred(structure: Structure, choices: Assignment) -> list[Message]:
    # A host op that always follows others directly may be waiting for what they began. If it is
    # not, the fit makes that message take no time.
    graph = structure.graph(choices)
    outer = markers(graph)
    hosts = [op for op in structure.active_ops(choices) if not op.on_stream]
    hosts = [op for op in hosts if op.name not in outer]
    waits: dict[tuple[Op, ...], list[Op]] = defaultdict(list)
    for op in hosts:
        if posts := tuple(other for other in hosts if graph.has_edge(other.name, op.name)):
            waits[posts].append(op)
    return [Message(posts, tuple(ops)) for posts, ops in waits.items()]

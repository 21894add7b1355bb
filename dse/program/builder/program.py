"""The builder that users describe a program with."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import networkx as nx
from numpy.typing import DTypeLike

from dse.core.schedule import Step, Value
from dse.core.structure import compatible, holds
from dse.errors import unknown_name
from dse.program import statements
from dse.program.buffers import Array, Buffer
from dse.program.builder import arguments
from dse.program.builder.choices import Choices
from dse.program.builder.communication import Communication
from dse.program.builder.computation import Computation
from dse.program.builder.recorder import Recorder
from dse.program.edges import infer_edges
from dse.program.user_code import caller, located, refusal


class Program(Computation, Communication, Choices):
    """One iteration, written in one correct serial order. Every rank writes the same ops.

    An op's function is called with its `args`, in which `dse.reads` and its like stand for the
    buffers. Or else it gets its `reads`, `updates`, `accumulates`, `writes` and `args`, in that
    order. Ops that accumulate into one buffer run in any order, but never at the same time.
    """

    def __init__(self, name: str) -> None:
        self._recorder = Recorder(name)

    def input(self, name: str, array: Array, *, host: bool = False) -> Buffer:
        """An existing NumPy or CuPy array. If ops change it, every run starts from these values."""
        array = arguments.input_array(name, array)
        return self._recorder.declare(name, array.shape, array.dtype, host, array)

    def buffer(
        self, name: str, shape: int | Sequence[int], dtype: DTypeLike = float, *, host: bool = False
    ) -> Buffer:
        """Scratch or output memory, on the device unless `host` asks for pinned memory."""
        return self._recorder.declare(name, shape, dtype, host, None)

    def borrow(
        self,
        name: str,
        memory: Any,
        shape: int | Sequence[int] | None = None,
        dtype: DTypeLike | None = None,
        *,
        host: bool = False,
        scratch: bool = False,
    ) -> Buffer:
        """The application's own array, or a pointer with a shape and type. Ops use it in place.

        It is an input, unless it is `scratch`, whose first contents do not matter.
        """
        recorder = self._recorder
        others = (
            d.buffer for d in recorder.draft.buffers if compatible(d.when, dict(recorder.when))
        )
        array = arguments.borrowed_array(name, memory, shape, dtype, others)
        initial = None if scratch else array
        return recorder.declare(name, array.shape, array.dtype, host, initial, array)

    def inputs(self, /, **arrays: Array) -> tuple[Buffer, ...]:
        """Several device inputs."""
        return tuple(self.input(name, array) for name, array in arrays.items())

    def buffers(self, /, **shapes: int | Sequence[int]) -> tuple[Buffer, ...]:
        """Several float64 device buffers."""
        return tuple(self.buffer(name, shape) for name, shape in shapes.items())

    @located
    def copy(
        self,
        name: str,
        source: Buffer,
        target: Buffer,
        *,
        group: str | None = None,
        at: str | None = None,
    ) -> None:
        """A copy on a stream, to, from or within the device."""
        arguments.check_pair(name, source, target, self._recorder.known)
        if source.host and target.host:
            raise refusal(f"{name} copies between two host buffers. Use host() for that.")
        op = self._recorder.op(name, "copy", group, None, source.nbytes)
        op = replace(op, within_device=not (source.host or target.host))
        self._recorder.add(op, statements.Copy(source, target), (source,), (target,))

    @located
    def synchronize(self, *, at: str | None = None) -> None:
        """The application's own device sync. No op passes it, unless an edit deletes it."""
        self._recorder.synchronize()

    @contextmanager
    def subprogram(self, name: str) -> Iterator[None]:
        """Inside, ops, buffers, messages and decisions are named `name.something`."""
        outer = self._recorder.scope
        self._recorder.scope = f"{self._recorder.named(name)}."
        try:
            yield
        finally:
            self._recorder.scope = outer

    def graph(self, choices: Mapping[str, Value] | None = None) -> nx.DiGraph:
        """A new DAG of the ops so far, by name, under these alternatives or else as written.

        Nodes carry `kind` and `source`, and edges carry `reason`.
        """
        draft = self._recorder.draft
        made = draft.defaults
        for name, value in (choices or {}).items():
            if name not in made:
                raise refusal(str(unknown_name("choice", str(name), made)))
            if value not in draft.decisions[name].values:
                raise refusal(f"{value!r} is not one of the values of {name}.")
            made[name] = value
        graph = nx.DiGraph(name=draft.name)
        for op in (each.op for each in draft.statements if holds(each.op.when, made)):
            graph.add_node(op.name, kind=op.kind, source=op.source)
        for edge in infer_edges(draft.statements, draft.constraints):
            if holds(edge.when, made) and not graph.has_edge(edge.before, edge.after):
                graph.add_edge(edge.before, edge.after, reason=edge.reason)
        return graph

    def order(self, *ops: str | nx.DiGraph) -> None:
        """Make each of these ops complete before the next one starts, or add a graph's edges."""
        if len(ops) == 1 and isinstance(graph := ops[0], nx.DiGraph):
            # An edge that came from graph() is there already, and may not hold for its rivals.
            known = infer_edges(self._recorder.draft.statements, ())
            inferred = {(edge.before, edge.after, edge.reason) for edge in known}
            chains = [edge[:2] for edge in graph.edges(data="reason") if edge not in inferred]
            for chain in chains + [(name,) for name in nx.isolates(graph)]:
                self._recorder.constrain(chain)
        elif len(ops) < 2:
            raise refusal(
                f"order takes the names of two or more ops, or a networkx.DiGraph, not {ops!r}."
            )
        else:
            self._recorder.constrain(ops)

    def pin(self, *ops: str, stream: int) -> None:
        """Keep ops with this `stream` number together, and apart from other numbers."""
        self._recorder.constrain(ops, arguments.checked_count("A stream", stream))

    def baseline(
        self,
        steps: Iterable[str | tuple[str, int] | Step],
        decisions: Mapping[str, Value] | None = None,
    ) -> None:
        """The schedule to beat: every op, as a name or (name, stream), in launch order.

        Its syncs get their best placing, unless some are given as `Step`s.
        """
        draft = self._recorder.draft
        if draft.baseline is not None:
            raise refusal(f"The program already has a baseline, at {draft.baseline.source}.")
        listed = tuple(map(arguments.listed_step, steps))
        draft.baseline = statements.Baseline(listed, dict(decisions or {}), caller())

    def expect(
        self,
        buffer: Buffer,
        reference: Array = None,
        *,
        rtol: float | None = None,
        atol: float | None = None,
    ) -> None:
        """Give this buffer a reference in place of the program as written, or its own tolerance."""
        if arguments.flatten("expect", buffer, self._recorder.known) != (buffer,):
            raise refusal(f"expect takes one buffer, not {buffer!r}.")
        arguments.check_reference(buffer, reference)
        if hasattr(reference, "copy"):
            reference = reference.copy()  # It may be the very memory that ops write.
        rtol, atol = arguments.checked_amount("rtol", rtol), arguments.checked_amount("atol", atol)
        self._recorder.draft.expectations.append(
            statements.Expectation(buffer, reference, rtol, atol, self._recorder.when, caller())
        )

    def workspace(self, *buffers: Buffer) -> None:
        """Nothing needs these after the step, so rivals may fill them in their own ways."""
        for buffer in arguments.flatten("workspace", buffers, self._recorder.known):
            self._recorder.draft.workspaces.append(
                statements.Workspace(buffer, self._recorder.when)
            )

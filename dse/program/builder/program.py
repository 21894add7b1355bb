"""The builder that users describe a program with."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np
from numpy.typing import DTypeLike

from dse.core.schedule import Step, Value
from dse.core.structure import DELETED, KEPT, Decision, compatible, holds
from dse.errors import unknown_name
from dse.program import statements
from dse.program.buffers import Array, Buffer, check_buffer
from dse.program.builder import arguments
from dse.program.builder.choices import Choices
from dse.program.builder.communication import Communication
from dse.program.builder.computation import Computation
from dse.program.edges import infer_edges
from dse.program.extents import meet
from dse.program.foreign.memory import as_array, borrowed
from dse.program.foreign.values import is_pointer
from dse.program.statements import Constraint, Declaration, Statement
from dse.program.user_code import at_users_line, caller, located, refusal


class Program(Computation, Communication, Choices):
    """One iteration, written in one correct serial order. Every rank writes the same ops.

    An op's function is called with its `args`, in which `dse.reads` and its like stand for the
    buffers. Or else it gets its `reads`, `updates`, `accumulates`, `writes` and `args`, in that
    order. Ops that accumulate into one buffer run in any order, but never at the same time.
    """

    def input(self, name: str, array: Array, *, host: bool = False) -> Buffer:
        """An existing NumPy or CuPy array. If ops change it, every run starts from these values."""
        if is_pointer(array):
            raise refusal(f"'{name}' is given a pointer. Use borrow(), with a shape and a dtype.")
        array = as_array(array)
        if isinstance(array, np.ndarray):
            # Neither MPI nor a GPU takes the other byte order, which many file formats have.
            array = array.astype(arguments.checked_dtype(name, array.dtype), copy=False)
        return self._declare(name, array.shape, array.dtype, host, initial=array)

    def buffer(
        self, name: str, shape: int | Sequence[int], dtype: DTypeLike = float, *, host: bool = False
    ) -> Buffer:
        """Scratch or output memory, on the device unless `host` asks for pinned memory."""
        return self._declare(name, shape, dtype, host)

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
        shape = None if shape is None else arguments.checked_shape(name, shape)
        checked = None if dtype is None else arguments.checked_dtype(name, dtype)
        with at_users_line():
            array = borrowed(name, memory, shape, checked)
        others = (d.buffer for d in self._draft.buffers if compatible(d.when, dict(self._when)))
        for other in others:
            if other.borrowed is not None and meet(array, other.borrowed):
                raise refusal(
                    f"'{name}' shares memory with '{other.name}', so their ops could not be "
                    f"ordered. Borrow the memory once, and use part()."
                )
        initial = None if scratch else array
        return self._declare(name, array.shape, array.dtype, host, initial=initial, borrowed=array)

    def inputs(self, /, **arrays: Array) -> tuple[Buffer, ...]:
        """Several device inputs."""
        return tuple(self.input(name, array) for name, array in arrays.items())

    def buffers(self, /, **shapes: int | Sequence[int]) -> tuple[Buffer, ...]:
        """Several float64 device buffers."""
        return tuple(self.buffer(name, shape) for name, shape in shapes.items())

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
        with located(at):
            arguments.check_pair(name, source, target, alike=True)
            if source.host and target.host:
                raise refusal(f"{name} copies between two host buffers. Use host() for that.")
            op = self._op(name, "copy", group, nbytes=source.nbytes)
            op = replace(op, within_device=not (source.host or target.host))
            self._add(Statement(op, statements.Copy(source, target)))

    def synchronize(self, *, at: str | None = None) -> None:
        """The application's own device sync. No op passes it, unless an edit deletes it."""
        with located(at):
            self._sync_counts[self._numbered("sync")] += 1
            count = self._sync_counts[self._numbered("sync")]
            name = "sync" if count == 1 else f"sync_{count}"
            # The syncs of one line are kept or deleted together, as an edit of that line would.
            choice = self._sync_choices.setdefault(caller(), self._named(name))
            self._decide(Decision(choice, "choice", (KEPT, DELETED), KEPT, of_syncs=True))
            op = replace(self._op(name, "sync"), when=(*self._when, (choice, KEPT)))
            self._add(Statement(op, statements.Sync()))

    @contextmanager
    def subprogram(self, name: str) -> Iterator[None]:
        """Inside, ops, buffers, messages and decisions are named `name.something`."""
        outer = self._scope
        self._scope = f"{self._named(name)}."
        try:
            yield
        finally:
            self._scope = outer

    def graph(self, choices: Mapping[str, Value] | None = None) -> nx.DiGraph:
        """A new DAG of the ops so far, by name, under these alternatives or else as written.

        Nodes carry `kind` and `source`, and edges carry `reason`.
        """
        draft = self._draft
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
            known = infer_edges(self._draft.statements, ())
            inferred = {(edge.before, edge.after, edge.reason) for edge in known}
            chains = [edge[:2] for edge in graph.edges(data="reason") if edge not in inferred]
            chains += [(name,) for name in nx.isolates(graph)]
        elif len(ops) < 2:
            raise refusal(
                f"order takes the names of two or more ops, or a networkx.DiGraph, not {ops!r}."
            )
        else:
            chains = [ops]
        self._draft.constraints += map(self._constraint, chains)

    def pin(self, *ops: str, stream: int) -> None:
        """Keep ops with this `stream` number together, and apart from other numbers."""
        stream = arguments.checked_count("A stream", stream)
        self._draft.pins.append((stream, self._constraint(ops)))

    def baseline(
        self,
        steps: Iterable[str | tuple[str, int] | Step],
        decisions: Mapping[str, Value] | None = None,
    ) -> None:
        """The schedule to beat: every op, as a name or (name, stream), in launch order.

        Its syncs get their best placing, unless some are given as `Step`s.
        """
        draft = self._draft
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
        check_buffer("expect", buffer)
        self._check_own("expect", [buffer])
        arguments.check_reference(buffer, reference)
        if hasattr(reference, "copy"):
            reference = reference.copy()  # It may be the very memory that ops write.
        rtol, atol = arguments.checked_amount("rtol", rtol), arguments.checked_amount("atol", atol)
        self._draft.expectations.append(
            statements.Expectation(buffer, reference, rtol, atol, self._when, caller())
        )

    def workspace(self, *buffers: Buffer) -> None:
        """Nothing needs these after the step, so rivals may fill them in their own ways."""
        listed = arguments.flatten("workspace", buffers)
        self._check_own("workspace", listed)
        self._draft.workspaces += (Declaration(each, self._when, caller()) for each in listed)

    def _declare(self, name: str, shape: Any, dtype: Any, host: bool, **arrays: Array) -> Buffer:
        name = self._numbered(name)
        shape, dtype = arguments.checked_shape(name, shape), arguments.checked_dtype(name, dtype)
        buffer = Buffer(name, shape, dtype, bool(host), **arrays)
        self._draft.buffers.append(Declaration(buffer, self._when, caller()))
        self._known.add(buffer)
        return buffer

    def _constraint(self, ops: Iterable[object]) -> Constraint:
        names = [arguments.checked_name(name) for name in ops]
        if self._iteration is not None:
            # A plain name means this iteration's op, unless one outside the loop has it.
            ops_so_far = (each.op for each in self._draft.statements)
            taken = {op.name for op in ops_so_far if compatible(op.when, dict(self._when))}
            for place, name in enumerate(names):
                if "@" not in name and not {name, self._named(name)} & taken:
                    names[place] = f"{name}@{self._iteration}"
        return Constraint(tuple(names), self._scope, self._when, caller())

"""The header's Schedule class, from a run's wiring: its buffers, peers, counts and calls."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from dse.core.structure import Op
from dse.core.wiring import Terms, Wiring
from dse.errors import InputError
from dse.export.cpp_calls import call, can_call, prototype
from dse.export.cpp_memory import INTEGERS, Memory, mine, numbers
from dse.export.pick import Picked
from dse.export.text import cpp_literal, quoted

_MPI_TYPES = {"float64": "DOUBLE", "float32": "FLOAT", "bool": "C_BOOL", "float128": "LONG_DOUBLE"}
_MPI_TYPES |= {"complex64": "C_FLOAT_COMPLEX", "complex128": "C_DOUBLE_COMPLEX"}
_MPI_TYPES |= {"complex256": "C_LONG_DOUBLE_COMPLEX"}
_MPI_TYPES |= {name: f"{name.upper()}_T" for name in INTEGERS}


class Wired:
    """Lines for the template. `fields` names each post's member of Transfers."""

    def __init__(self, picked: Picked, wiring: Wiring, fields: Mapping[str, str]) -> None:
        header = picked.record.header
        self.ranks, self._decisions, self._fields = header.ranks, picked.schedule.decisions, fields
        self._blocks = picked.blocks
        self._terms = dict(zip(header.structure.ops, wiring.ops, strict=True))
        self._tags = list(dict.fromkeys(op.message for op in header.structure.ops))
        self._memory = memory = Memory(wiring.buffers)
        self._comms: dict[str, str] = {}
        self._called = {op.name for op in picked.hooks if can_call(self._terms[op])}
        # These come first, since they find out which buffers and communicators are used.
        posts = [line for post in picked.transfers for line in self._post(post)]
        self.hooks = [op for op in picked.hooks if not self.run(op, "")]
        comms = (f"const MPI_Comm {name} = {made};" for made, name in self._comms.items())
        self.set_up = [*memory.checks(), *comms, *posts]
        self.bindings, self.members = memory.bindings(), memory.pinned()
        self.prototypes = dict.fromkeys(map(prototype, filter(can_call, wiring.ops)))
        self.copies_blocks = any("blocks" in terms for terms in wiring.ops)
        self.reduces_halves = any("op" in t and "float16" in t["type"] for t in wiring.ops)

    def run(self, op: Op, stream: str) -> list[str]:
        """The lines that do a copy or call a C function. Other ops need a hook, and have none."""
        terms, memory = self._terms[op], self._memory
        # A value that is noted in a private cell would be out of a hook's reach.
        if op.kind == "copy" or op.value_for in self._called:
            target, source = memory.pointer(terms, "target"), memory.pointer(terms, "source")
            size = numbers(terms["bytes"])
            text = f"copy({target}, {source}, {size}, {stream})"
            if not op.on_stream:
                text = f"std::memcpy(Address({target}).byte, Address({source}).byte, {size})"
            lines = [f"{text};  // {quoted(op.name)}"]
            if "blocks" in terms:
                lines = [*(lines if any(terms["bytes"]) else ()), f"{{  // {quoted(op.name)}"]
                lines += self._table("Block blocks", terms["blocks"])
                lines += [f"  copy({target}, {source}, blocks, {stream});", "}"]
            return lines
        return list(call(op, terms, memory, self._decisions, stream)) if can_call(terms) else []

    def _post(self, post: Op) -> Iterator[str]:
        terms, kind, field = self._terms[post], post.transfer_kind, f"t.{self._fields[post.name]}"
        pointer = self._memory.pointer
        if kind.family == "collective":
            yield f"// {quoted(post.name)}"
            for name in dict.fromkeys(kind.arguments):
                yield f"{field}.{name} = {self._argument(terms, name)};"
            if post.own_comm:
                colors = ("MPI_UNDEFINED" if n is None else str(n) for n in terms["color"])
                made = f"split({mine('int', colors)}, {numbers(terms['key'])})"
                yield f"{field}.comm = {self._comms.setdefault(made, f'part{len(self._comms)}')};"
            return
        yield f"{{  // {quoted(post.name)}"
        yield from self._table("Run runs", terms["runs"], 3 if kind.family == "message" else None)
        local = f"{pointer(terms, 'buffer')}, {self._argument(terms, 'type')}"
        if kind.family == "message":
            maker = "message(" if self._blocks(post) else f"messages(MPI_{kind.call}, "
            yield f"  {field} = {maker}{local}, /*tag=*/{self._tags.index(post.message)}, runs);"
        else:
            window, size = pointer(terms, "window"), numbers(terms["window_bytes"])
            if "window_from" in terms:
                yield f"  copy({window}, {pointer(terms, 'window_from')}, {size}, nullptr);"
                yield "  check(cudaDeviceSynchronize());"
            passive = f"/*passive=*/{cpp_literal(not kind.fenced)}"
            yield f"  {field} = one_sided({window}, {size}, {passive}, {local}, runs);"
        yield "}"

    def _table(self, name: str, column: Sequence[str], fields: int | None = None) -> list[str]:
        """An array with the rows of all ranks, each behind its rank's number."""
        rows = [
            f"      {{{rank}, {', '.join(row.split()[:fields])}}},"
            for rank in range(self.ranks or 1)
            for row in _rows(column, rank)
        ]
        return [f"  static constexpr {name}[] = {{", *(rows or ["      {}"]), "  };"]

    def _argument(self, terms: Terms, name: str) -> str:
        """Of an MPI call, by its name in the table of transfers."""
        if name in ("send", "receive", "buffer"):
            return self._memory.pointer(terms, name)
        column = terms[name]
        if name == "type":
            return mine("MPI_Datatype", (_datatype(terms, rank) for rank in range(self.ranks or 1)))
        if name == "op":
            return mine("MPI_Op", (f"MPI_{op.upper()}" for op in column))
        if name == "count" and max(column) >= 2**31:
            raise InputError(f"A collective has {max(column):,} elements, more than C's int holds.")
        if name in ("count", "root"):
            return numbers(column)
        lists = (f"{{{', '.join(each.split())}}}" for each in column)
        return f"kept({mine('std::vector<int>', lists)})"


def _rows(column: Sequence[str | None], rank: int) -> list[str]:
    text = column[rank % len(column)]
    return text.split(", ") if text else []


def _datatype(terms: Terms, rank: int) -> str:
    name = terms["type"][rank % len(terms["type"])]
    if name in _MPI_TYPES:
        datatype = f"MPI_{_MPI_TYPES[name]}"
    elif name == "float16" and "op" in terms:
        datatype = "MPIX_C_FLOAT16"  # Not standard, so it is used only where bytes will not do.
    else:
        datatype = f"record({np.dtype(name).itemsize})"
    axes = [f"{{{', '.join(axis.split())}}}" for axis in _rows(terms.get("axes", [None]), rank)]
    return f"strided({datatype}, {{{', '.join(axes)}}})" if axes else datatype

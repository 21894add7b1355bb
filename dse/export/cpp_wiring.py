"""The header's Schedule class, from a run's wiring: its buffers, peers, counts and calls."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from dse.core.structure import Op
from dse.core.wiring import Terms, Wiring
from dse.export.cpp_calls import call, can_call, prototype
from dse.export.cpp_memory import INTEGERS, Memory, mine, numbers
from dse.export.pick import Picked
from dse.export.text import cpp_literal, quoted

_MPI_TYPES = {"float64": "DOUBLE", "float32": "FLOAT", "bool": "C_BOOL", "float128": "LONG_DOUBLE"}
_MPI_TYPES |= {"complex64": "C_FLOAT_COMPLEX", "complex128": "C_DOUBLE_COMPLEX"}
_MPI_TYPES |= {name: f"{name.upper()}_T" for name in INTEGERS}


class Wired:
    """Lines for the template. `fields` names each post's member of Transfers."""

    def __init__(self, picked: Picked, wiring: Wiring, fields: Mapping[str, str]) -> None:
        header = picked.record.header
        self.ranks, self._decisions, self._fields = header.ranks, picked.schedule.decisions, fields
        self._terms = dict(zip(header.structure.ops, wiring.ops, strict=True))
        self._tags = list(dict.fromkeys(op.message for op in header.structure.ops))
        self._memory = memory = Memory(wiring.buffers)
        self._comms: dict[str, str] = {}
        # These come first, since they find out which buffers and communicators are used.
        posts = [line for post in picked.transfers for line in self._post(post)]
        self.hooks = [op for op in picked.hooks if not self.run(op, "")]
        comms = (f"const MPI_Comm {name} = {made};" for made, name in self._comms.items())
        self.set_up = [*memory.checks(), *comms, *posts]
        self.bindings, self.members = memory.bindings(), memory.pinned()
        self.prototypes = dict.fromkeys(map(prototype, filter(can_call, wiring.ops)))

    def run(self, op: Op, stream: str) -> list[str]:
        """The lines that do a copy or call a C function. Other ops need a hook, and have none."""
        terms, memory = self._terms[op], self._memory
        if op.kind == "copy" or op.staging:
            target, source = memory.pointer(terms, "target"), memory.pointer(terms, "source")
            size = numbers(terms["bytes"])
            text = f"copy({target}, {source}, {size}, {stream})"
            if not op.on_stream:
                text = f"std::memcpy(Address({target}).byte, Address({source}).byte, {size})"
            return [f"{text};  // {quoted(op.name)}"]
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
        yield "  static constexpr Run runs[] = {"
        yield from list(self._runs(terms["runs"], 3 + (kind.family != "message"))) or ["      {}"]
        yield "  };"
        local = f"{pointer(terms, 'buffer')}, {self._argument(terms, 'type')}"
        if kind.family == "message":
            tag = self._tags.index(post.message)
            yield f"  {field} = messages(MPI_{kind.call}, {local}, /*tag=*/{tag}, runs);"
        else:
            window, size = pointer(terms, "window"), numbers(terms["window_bytes"])
            if "window_from" in terms:
                yield f"  copy({window}, {pointer(terms, 'window_from')}, {size}, nullptr);"
                yield "  check(cudaDeviceSynchronize());"
            passive = f"/*passive=*/{cpp_literal(not kind.fenced)}"
            yield f"  {field} = one_sided({window}, {size}, {passive}, {local}, runs);"
        yield "}"

    def _runs(self, column: Sequence[str], fields: int) -> Iterator[str]:
        for rank in range(self.ranks or 1):
            for run in filter(None, column[rank % len(column)].split(", ")):
                yield f"      {{{rank}, {', '.join(run.split()[:fields])}}},"

    def _argument(self, terms: Terms, name: str) -> str:
        """Of an MPI call, by its name in the table of transfers."""
        if name in ("send", "receive", "buffer"):
            return self._memory.pointer(terms, name)
        column = terms[name]
        if name == "type":
            return mine("MPI_Datatype", map(_datatype, column))
        if name == "op":
            return mine("MPI_Op", (f"MPI_{op.upper()}" for op in column))
        if name in ("count", "root"):
            return numbers(column)
        lists = (f"{{{', '.join(each.split())}}}" for each in column)
        return f"kept({mine('std::vector<int>', lists)})"


def _datatype(name: str) -> str:
    return f"MPI_{_MPI_TYPES[name]}" if name in _MPI_TYPES else f"record({np.dtype(name).itemsize})"

"""The parts of a C++ header that come from a run's wiring: buffers, peers, counts and calls."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from dse.core.structure import Op
from dse.core.wiring import IN_PLACE, Terms, Wiring
from dse.export.pick import Picked
from dse.export.text import cpp_literal, identifiers, quoted

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_C_TYPES = {"float64": "double", "float32": "float", "bool": "bool"}
_C_TYPES |= {name: f"std::{name}_t" for name in _INTEGERS}
_MPI_TYPES = {"float64": "DOUBLE", "float32": "FLOAT", "bool": "C_BOOL", "float128": "LONG_DOUBLE"}
_MPI_TYPES |= {"complex64": "C_FLOAT_COMPLEX", "complex128": "C_DOUBLE_COMPLEX"}
_MPI_TYPES |= {name: f"{name.upper()}_T" for name in _INTEGERS}


class Wired:
    """Lines for the template. `fields` names each post's member of Transfers."""

    def __init__(self, picked: Picked, wiring: Wiring, fields: Mapping[str, str]) -> None:
        header = picked.record.header
        self.ranks, self._picked, self._fields = header.ranks, picked, fields
        self._terms = dict(zip(header.structure.ops, wiring.ops, strict=True))
        self._tags = list(dict.fromkeys(op.message for op in header.structure.ops))
        self._sizes = {key: [n or 0 for n in each["size"]] for key, each in wiring.buffers.items()}
        self._buffers = {key: _of_any_rank(each) for key, each in wiring.buffers.items()}
        wanted = [
            ("staged" if b["staging"] else "buffer", b["name"]) for b in self._buffers.values()
        ]
        self._names = identifiers(wanted, self._buffers)
        self._used: set[str] = set()
        self._comms: dict[str, str] = {}
        posts = [line for post in picked.transfers for line in self._post(post)]
        self.calls_hooks = not all([self.run(op, "") for op in picked.hooks])  # noqa: C419
        used = [key for key in self._buffers if key in self._used]
        staged = [key for key in used if self._buffers[key]["staging"]]
        self.members = [f"char* const {self._names[key]} = {self._pinned(key)};" for key in staged]
        self.set_up = [
            f'need(b.{name}, {_numbers(self._sizes[key])}, "{name}");'
            for key in used
            if key not in staged and (name := self._names[key])
        ]
        self.set_up += [f"const MPI_Comm {name} = {made};" for made, name in self._comms.items()]
        self.set_up += posts
        self.prototypes: list[str] = []

    @property
    def bindings(self) -> Iterator[str]:
        for key, buffer in self._buffers.items():
            if not buffer["staging"]:
                const = "" if buffer["written"] else "const "
                sizes = ", ".join(map(str, self._sizes[key]))
                yield (
                    f"{const}{_C_TYPES.get(buffer['type'], 'void')}* {self._names[key]}{{}};  "
                    f"// {quoted(key)}, {'pinned' if buffer['host'] else 'on the device'}. "
                    f"Elements{' by rank' * (',' in sizes)}: {sizes}."
                )

    def run(self, op: Op, stream: str) -> list[str]:
        """The lines that do a copy or call a C function. Other ops need a hook, and have none."""
        terms = self._terms[op]
        if op.kind == "copy":
            ends = f"{self._pointer(terms, 'target')}, {self._pointer(terms, 'source')}"
            return [f"copy({ends}, {_numbers(terms['bytes'])}, {stream});  // {quoted(op.name)}"]
        return []

    def _pinned(self, key: str) -> str:
        width = np.dtype(self._buffers[key]["type"]).itemsize
        return f"pinned({_numbers(size * width for size in self._sizes[key])})"

    def _pointer(self, terms: Terms, term: str) -> str:
        keys, starts = terms.get(term, [None]), terms.get(f"{term}_start", [0])
        if len(keys) == 1:
            return self._address(keys[0], starts)
        starts = starts if len(starts) > 1 else list(starts) * len(keys)
        return _mine("Address", (self._address(k, [n]) for k, n in zip(keys, starts, strict=True)))

    def _address(self, key: str | None, starts: Sequence[int]) -> str:
        if key is None or key == IN_PLACE:
            return "MPI_IN_PLACE" if key else "Address(nullptr)"
        self._used.add(key)
        buffer = self._buffers[key]
        base, width = self._names[key], np.dtype(buffer["type"]).itemsize
        if not buffer["staging"]:
            typed = buffer["type"] in _C_TYPES
            base, width = (f"b.{base}", 1) if typed else (f"Address(b.{base}).byte", width)
        return f"{base} + {_numbers(n * width for n in starts)}" if any(starts) else base

    def _post(self, post: Op) -> Iterator[str]:
        terms, kind, field = self._terms[post], post.transfer_kind, f"t.{self._fields[post.name]}"
        if kind.family == "collective":
            yield f"// {quoted(post.name)}"
            for name in dict.fromkeys(kind.arguments):
                yield f"{field}.{name} = {self._argument(terms, name)};"
            if post.own_comm:
                colors = ("MPI_UNDEFINED" if n is None else str(n) for n in terms["color"])
                made = f"split({_mine('int', colors)}, {_numbers(terms['key'])})"
                yield f"{field}.comm = {self._comms.setdefault(made, f'part{len(self._comms)}')};"
            return
        yield f"{{  // {quoted(post.name)}"
        yield "  static constexpr Run runs[] = {"
        yield from list(self._runs(terms["runs"], 3 + (kind.family != "message"))) or ["      {}"]
        yield "  };"
        local = f"{self._pointer(terms, 'buffer')}, {self._argument(terms, 'type')}"
        if kind.family == "message":
            tag = self._tags.index(post.message)
            yield f"  {field} = messages(MPI_{kind.call}, {local}, /*tag=*/{tag}, runs);"
        else:
            window, size = self._pointer(terms, "window"), _numbers(terms["window_bytes"])
            if "window_from" in terms:
                yield f"  copy({window}, {self._pointer(terms, 'window_from')}, {size}, nullptr);"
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
            return self._pointer(terms, name)
        column = terms[name]
        if name == "type":
            return _mine("MPI_Datatype", map(_datatype, column))
        if name == "op":
            return _mine("MPI_Op", (f"MPI_{op.upper()}" for op in column))
        if name in ("count", "root"):
            return _numbers(column)
        lists = (f"{{{', '.join(each.split())}}}" for each in column)
        return f"kept({_mine('std::vector<int>', lists)})"


def _of_any_rank(terms: Terms) -> dict[str, Any]:
    return {name: next(filter(None, column), False) for name, column in terms.items()}


def _datatype(name: str) -> str:
    return f"MPI_{_MPI_TYPES[name]}" if name in _MPI_TYPES else f"record({np.dtype(name).itemsize})"


def _mine(kind: str, expressions: Iterable[str]) -> str:
    """This rank's, out of one for each rank."""
    each = list(expressions)
    return each[0] if len(set(each)) == 1 else f"mine<{kind}>({{{', '.join(each)}}})"


def _numbers(column: Iterable[int]) -> str:
    numbers = list(column)
    return _mine("int" if max(numbers) < 2**31 else "long long", map(str, numbers))

"""C++ for the memory in a run's wiring, and for values that differ by rank."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from dse.core.wiring import IN_PLACE, Terms
from dse.export.text import identifiers, quoted

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_C_TYPES = {"float64": "double", "float32": "float", "bool": "bool"}
_C_TYPES |= {name: f"std::{name}_t" for name in INTEGERS}


def mine(kind: str, expressions: Iterable[str]) -> str:
    """This rank's, out of one for each rank."""
    each = list(expressions)
    return each[0] if len(set(each)) == 1 else f"mine<{kind}>({{{', '.join(each)}}})"


def numbers(column: Iterable[int]) -> str:
    each = list(column)
    return mine("int" if max(map(abs, each)) < 2**31 else "long long", map(str, each))


class Memory:
    """Names the buffers, and notes those that the schedule uses."""

    def __init__(self, buffers: Mapping[str, Terms]) -> None:
        self._sizes = {key: [n or 0 for n in each["size"]] for key, each in buffers.items()}
        self._buffers = {
            key: {name: next(filter(None, column), "") for name, column in terms.items()}
            for key, terms in buffers.items()
        }
        wanted = [(each["role"], each["name"] or "unnamed") for each in self._buffers.values()]
        self._names = identifiers(wanted, buffers)
        self._used: set[str] = set()

    def bindings(self) -> Iterator[str]:
        for key, buffer in self._buffers.items():
            if buffer["role"] == "argument":
                function, place = buffer["function"], buffer["place"] or 0
                kind = f"Given<decltype(::{function}), {place}>" if function else "const void*"
                yield f"{kind} {self._names[key]}{{}};  // {quoted(key)}"
            elif buffer["role"] == "buffer":
                yield self._declared(key)

    def _declared(self, key: str) -> str:
        buffer, sizes = self._buffers[key], self._sizes[key]
        kind = _C_TYPES.get(buffer["type"], "void")
        elements = f"Elements of {self._width(key)} bytes" if kind == "void" else "Elements"
        if len(sizes) > 1:
            elements += " by rank"
        if not buffer["written"]:
            kind = f"const {kind}"
        place = "pinned" if buffer["host"] else "on the device"
        comment = f"{quoted(key)}, {place}. {elements}: {', '.join(map(str, sizes))}."
        return f"{kind}* {self._names[key]}{{}};  // {comment}"

    def pinned(self) -> Iterator[str]:
        for key in self._in_use("staged"):
            sizes = numbers(size * self._width(key) for size in self._sizes[key])
            yield f"char* const {self._names[key]} = pinned({sizes});"

    def checks(self) -> Iterator[str]:
        for key in (*self._in_use("buffer"), *self._in_use("argument")):
            if any(self._sizes[key]):
                name = self._names[key]
                yield f'need(b.{name}, {numbers(self._sizes[key])}, "{name}");'

    def field(self, key: str) -> str:
        self._used.add(key)
        name = self._names[key]
        return name if self._buffers[key]["role"] == "staged" else f"b.{name}"

    def pointer(self, terms: Terms, term: str) -> str:
        keys, starts = terms.get(term, [None]), terms.get(f"{term}_start", [0])
        if len(keys) == 1:
            return self._address(keys[0], starts)
        starts = starts if len(starts) > 1 else list(starts) * len(keys)
        return mine("Address", (self._address(k, [n]) for k, n in zip(keys, starts, strict=True)))

    def is_plain(self, terms: Terms, term: str, writable: bool) -> bool:
        """Whether its pointer has the type of its elements, and is not const if it may not be."""
        buffer = self._buffers.get(terms.get(term, [""])[0], {})
        return buffer.get("type") in _C_TYPES and bool(buffer["written"] or not writable)

    def _address(self, key: str | None, starts: Sequence[int]) -> str:
        if key is None or key == IN_PLACE:
            return "MPI_IN_PLACE" if key else "Address(nullptr)"
        base, buffer = self.field(key), self._buffers[key]
        if not any(starts):
            return base
        if buffer["role"] == "buffer" and buffer["type"] in _C_TYPES:
            return f"{base} + {numbers(starts)}"
        return f"Address({base}).byte + {numbers(n * self._width(key) for n in starts)}"

    def _in_use(self, role: str) -> list[str]:
        return [k for k, each in self._buffers.items() if k in self._used and each["role"] == role]

    def _width(self, key: str) -> int:
        return np.dtype(self._buffers[key]["type"]).itemsize

"""A call of the user's C function, with what each rank gave it.

The wiring gives each parameter a way of passing: "stream", "reference", "number" (of a standard
type), "value" (of any other), "reader" or "writer" (a pointer to plain numbers), or "pointer".
"""

import json
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from dse.core.schedule import Value
from dse.core.structure import Op
from dse.core.wiring import Terms
from dse.export.cpp_memory import Memory, mine, numbers
from dse.export.text import cpp_literal, quoted

_OPERATORS = {
    name: getattr(operator, name)
    for name in ("add", "sub", "mul", "truediv", "floordiv", "getitem")
}
_FREE_IN_C = re.compile(
    r"\b(new|delete|class|template|typename|this|operator|private|public|protected|friend|virtual"
    r"|try|catch|throw|using|namespace|export|explicit|mutable|and|or|not|xor)\b"
)


def can_call(terms: Terms) -> bool:
    """Ranks that call different functions are left to a hook."""
    return len(terms.get("prototype", ())) == 1


def prototype(terms: Terms) -> str:
    [text], [standard] = terms["prototype"], terms["standard"]
    if not standard:
        return f"// Include your own header first, for {quoted(text)}."
    # C allows `double* new`, `_Bool` and `x[n]`.
    text = _FREE_IN_C.sub(r"\1_", re.sub(r"\b_Bool\b", "bool", text))
    text = re.sub(r"(?<=\w)\[.*?]", "[]", text)
    # A compiler shows the line of an error, so the remedy stands on it.
    return f"{text};  // If yours differs, define DSE_NO_PROTOTYPES."


def call(
    op: Op, terms: Terms, memory: Memory, decisions: Mapping[str, Value], stream: str
) -> Iterator[str]:
    [function], [passing], [has_status] = terms["function"], terms["passing"], terms["status"]
    ways = passing.split()
    arguments = []
    for place, way in enumerate(ways):
        kind = f"Given<decltype(::{function}), {place}>"
        if way == "stream":
            arguments.append(stream if op.on_stream else "nullptr")
        elif f"{place}_by_value" in terms:
            arguments.append(_memory(memory, terms, str(place), "reference", kind))
        elif column := terms.get(f"{place}_value"):
            address = partial(memory.pointer, terms)
            values = [each and _evaluated(json.loads(each), decisions, address) for each in column]
            arguments.append(_value(values, way, kind))
        else:
            arguments.append(_memory(memory, terms, str(place), way, kind))
    if op.on_stream and "stream" not in ways:
        yield f"check(cudaStreamSynchronize({stream}));  // It takes no stream, so it runs here."
    text = f"::{function}({', '.join(arguments)})"
    name = cpp_literal(op.name)
    yield f"succeed({name}, {text});" if has_status else f"{text};  // {quoted(op.name)}"


def _memory(memory: Memory, terms: Terms, term: str, way: str, kind: str) -> str:
    if way in ("number", "value"):
        return mine(kind, map(memory.field, terms[term]))
    pointer = memory.pointer(terms, term)
    if way == "reference":
        return f"*static_cast<{kind}*>(Address({pointer}))"
    fits = way != "pointer" and memory.is_plain(terms, term, writable=way == "writer")
    return pointer if fits or pointer.startswith(("Address(n", "mine")) else f"Address({pointer})"


def _value(values: list[Any], way: str, kind: str) -> str:
    """A rank with None gave a null pointer."""
    if way == "pointer":
        if any(isinstance(each, str) for each in values):
            return mine("const char*", ("nullptr" if v is None else cpp_literal(v) for v in values))
        start = f"temporary(std::remove_pointer_t<{kind}>"
        return mine(kind, ("nullptr" if v is None else f"{start}{_literal(v)})" for v in values))
    if way != "value" and all(type(each) is int and abs(each) < 2**63 for each in values):
        return numbers(values) if way == "number" else f"{kind}({numbers(values)})"
    reals = way == "number" and all(type(each) is float for each in values)
    return mine("double" if reals else kind, map(_literal, values))


@dataclass(frozen=True)
class _Pointer:
    code: str


def _literal(value: Any) -> str:
    if isinstance(value, _Pointer):
        return f"Address({value.code})"
    if value is None:
        return "nullptr"
    if isinstance(value, tuple | list):
        return f"{{{', '.join(map(_literal, value))}}}"
    if type(value) is int:
        # It may be for an enum, which takes no bare number.
        return f"Whole{{{(value + 2**63) % 2**64 - 2**63}}}"
    return cpp_literal(value)


def _evaluated(tree: Any, decisions: Mapping[str, Value], address: Callable[[str], str]) -> Any:
    if isinstance(tree, list):
        return [_evaluated(each, decisions, address) for each in tree]
    if not isinstance(tree, dict):
        return tree
    [(name, given)] = tree.items()
    if name == "memory":
        return _Pointer(address(given))
    if name == "parameter":
        value: Any = decisions[given]
    else:
        value = _OPERATORS[name](*_evaluated(given, decisions, address))
    # A whole real may be meant for an integer.
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**31
    return int(value) if whole else value

"""What a C function is given, as plain data."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np

from dse.program.foreign.types import CParameter, CType, DType, Prototype, holds_pointers
from dse.program.foreign.values import converted, is_pointer
from dse.program.parameters import Parameter, leaves, parameters_of

_STANDARD = re.compile(
    r"void|bool|_Bool|char|short|int|long|float|double|(un)?signed|const|\d+"
    r"|size_t|ptrdiff_t|u?int\d+_t|cudaStream_t|cudaError_t|MPI_Comm|MPI_Fint"
)


def signature(declared: Prototype) -> dict[str, Any]:
    return {
        "function": declared.name,
        "prototype": declared.text,
        "standard": _is_standard(
            declared.text, declared.name, *(p.name for p in declared.parameters)
        ),
        "status": declared.has_status,
        "passing": " ".join(map(_passing, declared.parameters)),
    }


@dataclass(frozen=True)
class Member:
    """Stands for a buffer inside a struct. The row has its address under `term`."""

    term: str


_PLAIN_MEMBERS = (Member, Parameter, Number, np.bool_, type(None))


def written_out(parameter: CParameter, value: Any) -> str | None:
    """The value as JSON, or None for state, which only the application has.

    A struct is a list, a buffer in it {"memory": term}, a parameter {"parameter": name}, and a
    formula {operator: [left, right]}.
    """
    kind = parameter.type
    if kind.to is not None:
        if not kind.to.const or is_pointer(value):
            return None
        if isinstance(value, str | Parameter) and "char" in kind.to.names:
            return json.dumps(_tree(value, None))
        if kind.to.dtype is None or len(getattr(value, "shape", ())) > 0:
            return None
        if not kind.reference and not kind.to.dtype.names:
            return None
        kind = kind.to
    if any(isinstance(each, Member) for each in leaves(value)):
        is_plain = all(isinstance(each, _PLAIN_MEMBERS) for each in leaves(value))
        return json.dumps(_tree(value, kind.dtype)) if is_plain else None
    if parameters_of(value):
        hidden = kind.dtype is not None and holds_pointers(kind.dtype)
        return None if hidden else json.dumps(_tree(value, kind.dtype))
    passed = converted(parameter.text, kind, value, [])
    return None if holds_pointers(passed.dtype) else json.dumps(_tree(passed.tolist(), None))


def _is_standard(text: str, *names: str) -> bool:
    """Whether it can be declared without the user's header."""
    return all(map(_STANDARD.fullmatch, set(re.findall(r"\w+", text)) - set(names)))


def _passing(parameter: CParameter) -> str:
    kind: CType = parameter.type
    if kind.is_stream:
        return "stream"
    if kind.reference:
        return "reference"
    if kind.to is None:
        return "number" if _is_standard(parameter.text, parameter.name) else "value"
    if not re.fullmatch(r"(const )?(double|float|int) \*\w*", parameter.text):
        return "pointer"
    return "reader" if kind.to.const else "writer"


def _tree(value: Any, dtype: DType | None) -> Any:
    if isinstance(value, Member):
        return {"memory": value.term}
    if isinstance(value, Parameter):
        formula: Any = value
        if hasattr(formula, "operands"):
            return {formula.apply.__name__: _tree(formula.operands, None)}
        return {"parameter": value.name}
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, complex):
        value = value.real, value.imag
    names = (dtype.names or ()) if dtype else ()
    if names and set(getattr(value, "_fields", ())) == set(names):
        value = value._asdict()
    if isinstance(value, Mapping):
        value = [value[name] for name in names]
    if not isinstance(value, tuple | list):
        return value
    if dtype and names:
        return [_tree(each, dtype[name]) for each, name in zip(value, names, strict=True)]
    return [_tree(each, dtype and dtype.base) for each in value]

"""Values that the search picks, and arithmetic on them."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from dse.core.schedule import Value


def _operator(sign: str, apply: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    def formula(left: Any, right: Any) -> Any:
        if not all(isinstance(each, Parameter | Real) for each in (left, right)):
            return NotImplemented
        first, second = (getattr(each, "name", each) for each in (left, right))
        return _Formula(f"({first} {sign} {second})", apply, (left, right))

    return formula, lambda right, left: formula(left, right)


@dataclass(frozen=True)
class Parameter:
    """Stands for the value that the search picks. `+ - * / // []` give others from it."""

    name: str

    __add__, __radd__ = _operator("+", operator.add)
    __sub__, __rsub__ = _operator("-", operator.sub)
    __mul__, __rmul__ = _operator("*", operator.mul)
    __truediv__, __rtruediv__ = _operator("/", operator.truediv)
    __floordiv__, __rfloordiv__ = _operator("//", operator.floordiv)
    __iter__ = None  # Or Python would index it for ever.

    def __getitem__(self, index: int) -> "Parameter":
        return _Formula(f"{self.name}[{index}]", operator.getitem, (self, index))


@dataclass(frozen=True)
class _Formula(Parameter):
    apply: Callable[[Any, Any], Any] = field(compare=False)
    operands: tuple[Any, Any]


def parameters_of(value: Any) -> tuple[str, ...]:
    """The names of those in it, at any depth of plain tuples, lists and dicts."""
    if isinstance(value, _Formula):
        value = value.operands
    elif isinstance(value, Parameter):
        return (value.name,)
    if type(value) not in (tuple, list, dict):
        return ()
    parts = value.values() if isinstance(value, dict) else value
    return tuple(dict.fromkeys(name for each in parts for name in parameters_of(each)))


def resolved(value: Any, decisions: Mapping[str, Value]) -> Any:
    """The same, with a value in place of each parameter."""
    if isinstance(value, _Formula):
        return value.apply(*resolved(value.operands, decisions))
    if isinstance(value, Parameter):
        return decisions[value.name]
    if not parameters_of(value):
        return value
    if isinstance(value, dict):
        return {key: resolved(each, decisions) for key, each in value.items()}
    return type(value)(resolved(each, decisions) for each in value)

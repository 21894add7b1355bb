"""Values that the search picks, and arithmetic on them."""

import operator
from collections.abc import Callable, Iterator, Mapping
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

    def __neg__(self) -> Any:
        return 0 - self

    def __getitem__(self, index: int) -> "Parameter":
        return _Formula(f"{self.name}[{index}]", operator.getitem, (self, index))


@dataclass(frozen=True)
class _Formula(Parameter):
    apply: Callable[[Any, Any], Any] = field(compare=False)
    operands: tuple[Any, Any]


def leaves(value: Any) -> Iterator[Any]:
    """What it is made of, at any depth of formulas and of plain tuples, lists and dicts."""
    if isinstance(value, _Formula):
        value = value.operands
    if not _is_container(value):
        yield value
        return
    for each in value.values() if isinstance(value, dict) else value:
        yield from leaves(each)


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """With `change` applied inside its tuples, lists and dicts. What it leaves is not copied."""
    if not _is_container(value):
        return change(value)
    old = list(value.values() if isinstance(value, dict) else value)
    new = [mapped(each, change) for each in old]
    if all(map(operator.is_, old, new)):
        return value
    if isinstance(value, dict):
        return dict(zip(value, new, strict=True))
    return value._make(new) if hasattr(value, "_make") else type(value)(new)


def substituted(value: Any, change: Callable[[Any], Any]) -> Any:
    """As `mapped`, but inside formulas too. One with no parameter left is worked out."""

    def inside(each: Any) -> Any:
        if not isinstance(each, _Formula):
            return change(each)
        operands = substituted(each.operands, change)
        return each if operands is each.operands else each.apply(*operands)

    return mapped(value, inside)


def parameters_of(value: Any) -> tuple[str, ...]:
    """The names of those in it."""
    return tuple(dict.fromkeys(each.name for each in leaves(value) if isinstance(each, Parameter)))


def resolved(value: Any, decisions: Mapping[str, Value]) -> Any:
    """The same, with a value in place of each parameter."""

    def chosen(each: Any) -> Any:
        return decisions[each.name] if isinstance(each, Parameter) else each

    return substituted(value, chosen)


def _is_container(value: Any) -> bool:
    is_named_tuple = isinstance(value, tuple) and hasattr(value, "_make")
    return type(value) in (tuple, list, dict) or is_named_tuple

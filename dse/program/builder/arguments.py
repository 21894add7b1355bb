"""Checks and conversions of what users pass to the builder. Errors name the user's line."""

import math
import numbers
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from dse.core.schedule import Step, Value
from dse.core.structure import Decision
from dse.program.buffers import Buffer, check_buffer, has_gaps, overlap
from dse.program.layout import axes_of
from dse.program.user_code import refusal

Buffers = Buffer | Iterable["Buffers"]

# A wider range is searched on this many evenly spread values.
MAX_LEVELS = 65


def checked_name(name: object) -> str:
    if not isinstance(name, str) or not name.strip() or not name.isprintable():
        raise refusal(f"A name must be printable text, not {name!r}.")
    return name


def checked_count(what: str, value: Any, least: int = 0) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise refusal(f"{what} must be a whole number from {least}, not {value!r}.")
    return int(value)


def checked_amount(what: str, value: Any) -> float | None:
    if value is not None and not (isinstance(value, numbers.Real) and 0 <= float(value) < math.inf):
        raise refusal(f"{what} must be a number from 0, not {value!r}.")
    return None if value is None else float(value)


def checked_shape(name: str, shape: int | Sequence[int]) -> tuple[int, ...]:
    try:
        lengths = tuple(map(operator.index, shape if isinstance(shape, Sequence) else (shape,)))
    except TypeError:
        lengths = (-1,)
    if any(length < 0 for length in lengths):
        raise refusal(f"The shape of '{name}' must be whole numbers from 0, not {shape!r}.")
    return lengths


def checked_dtype(name: str, dtype: Any) -> np.dtype[Any]:
    checked: np.dtype[Any] = np.dtype(dtype)
    if not _holds_numbers(checked):
        raise refusal(
            f"'{name}' must hold numbers, not {checked}. Pass a sparse matrix as its three arrays."
        )
    return checked.newbyteorder("=")


def _holds_numbers(dtype: np.dtype[Any]) -> bool:
    return not dtype.hasobject if dtype.names else dtype.kind in "biufc"


def flatten(op: str, given: Buffers) -> list[Buffer]:
    if isinstance(given, Buffer):
        return [given]
    if not isinstance(given, list | tuple):
        raise refusal(
            f"{op} was given a {type(given).__name__} where a buffer belongs. "
            f"Declare arrays with input() or buffer(), and pass other values in args."
        )
    return [buffer for each in given for buffer in flatten(op, each)]


def check_movable(op: str, buffer: Buffer) -> None:
    """Copies and transfers take one buffer, whose cells must be known."""
    check_buffer(op, buffer)
    if buffer.parent is not None and buffer.box is None:
        raise refusal(f"{op} cannot tell which cells '{buffer.name}' means. Give part() an index.")


def check_pair(op: str, source: Buffer, target: Buffer, alike: bool, remedy: str = "") -> None:
    check_movable(op, source)
    check_movable(op, target)
    if source.dtype != target.dtype or (alike and source.size != target.size):
        needs = "equal sizes and types" if alike else "equal types"
        raise refusal(f"{op} needs {needs}, not {source!r} and {target!r}.")
    if alike and has_gaps(source) and has_gaps(target):
        shapes = [[axis.length for axis in axes_of(each)] for each in (source, target)]
        if shapes[0] != shapes[1]:
            raise refusal(f"{op} needs like shapes, as {source!r} and {target!r} have gaps.")
    if overlap(source, target):
        raise refusal(
            f"{op} needs separate memory, not '{source.name}' and '{target.name}'.{remedy}"
        )


def check_reference(buffer: Buffer, reference: Any) -> None:
    if reference is None:
        return
    if not hasattr(reference, "__cuda_array_interface__"):
        reference = np.asarray(reference)
    if not _holds_numbers(reference.dtype):
        raise refusal(f"The reference of '{buffer.name}' must hold numbers, not {reference.dtype}.")
    if reference.dtype.names not in (None, buffer.dtype.names):
        raise refusal(f"'{buffer.name}' holds {buffer.dtype}, but its reference {reference.dtype}.")
    if reference.shape not in (buffer.shape, ()):
        raise refusal(
            f"'{buffer.name}' has shape {buffer.shape}, but its reference has {reference.shape}."
        )


def listed_step(step: Any) -> Step:
    match step:
        case Step():
            return step
        case str():
            return Step.run(step)
        case (str() as op, stream):
            return Step.run(op, checked_count(f"The stream of {op}", stream))
    raise refusal(f"A baseline lists names, (name, stream) pairs and Steps, not {step!r}.")


def listed_decision(name: str, values: Iterable[Any], default: Any = None, **rest: Any) -> Decision:
    """A decision over the given values; unless told otherwise, the first is as written."""
    plain: list[Value] = [plain_value(value) for value in values]
    default = plain_value(default)
    if not plain or not all(map(_is_value, plain)):
        raise refusal(
            f"{name} needs one or more numbers, strings or tuples of numbers as values, "
            f"not {plain!r}."
        )
    if len(set(plain)) < len(plain):
        raise refusal(f"The values of {name} must differ, but are {plain!r}.")
    if default is not None and default not in plain:
        raise refusal(f"The default of {name}, {default!r}, is not one of {plain!r}.")
    first = plain[0 if default is None else plain.index(default)]
    ordered = all(type(value) in (int, float) for value in plain)
    values = sorted(plain) if ordered else plain
    return Decision(name, values=tuple(values), default=first, ordered=ordered, **rest)


def plain_value(value: Any) -> Any:
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    return tuple(map(plain_value, value)) if isinstance(value, tuple | list) else value


def _is_value(value: Any) -> bool:
    parts = value if isinstance(value, tuple) and value else (value,)
    return isinstance(value, str) or all(isinstance(v, int | float) and v == v for v in parts)


def levels(
    name: str, low: float, high: float, default: float | None, log: bool, step: int | None
) -> list[float]:
    """The values that a range is searched on. With a `step`, they are whole numbers."""
    inside = low if default is None else default
    if not (np.isfinite([low, high]).all() and low <= inside <= high) or (log and low <= 0):
        raise refusal(
            f"{name} needs low <= default <= high, above 0 if log, "
            f"but has {low}, {inside} and {high}."
        )
    values: list[float]
    if step is None:
        spread = (np.geomspace if log else np.linspace)(low, high, MAX_LEVELS)
        values = [float(low), *(float(f"{x:.6g}") for x in spread[1:-1]), float(high)]
        return sorted({x for x in (*values, float(inside)) if low <= x <= high})
    if step < 1 or any(value != int(value) for value in (low, high, inside, step)):
        raise refusal(f"{name} needs whole numbers, and a step of at least 1.")
    if log:
        values = [int(low) << shift for shift in range(int(high // low).bit_length())]
    else:
        steps = int(high - low) // step
        values = [int(low) + step * (steps * i // (MAX_LEVELS - 1)) for i in range(MAX_LEVELS)]
    return sorted({*values, int(inside)})

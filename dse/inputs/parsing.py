"""What people type: durations, counts, and a program's settings."""

import inspect
import re
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from pathlib import Path, PurePath
from typing import Any, Literal

from dse.errors import InputError, match_name
from dse.files import expanded
from dse.inputs.files import excerpt

_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
    "ms": 0.001,
}
_AMOUNT_AND_UNIT = re.compile(r"([\d.,_]++)\s*+([a-z]++)\s*+")
_CLOCK = re.compile(r"(?:(\d{1,9})-)?(\d{1,9})(?::([0-5]?\d))?(?::([0-5]?\d(?:\.\d+)?))?")
_DIGITS = r"\d+(?:_\d+)*"
_NUMBER = re.compile(
    rf"[-+]?(?:{_DIGITS}(?:[.,](?:{_DIGITS})?)?|[.,]{_DIGITS})(?:e[-+]?\d{{1,3}})?"
)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([,.' \u2019\u00a0\u202f])\d{3}(?:\1\d{3})*")
_TRUTH = {
    **dict.fromkeys(("true", "yes", "on", "1"), True),
    **dict.fromkeys(("false", "no", "off", "0"), False),
}


def parse_duration(text: str) -> float:
    """Seconds, from 90, 15m, 1h30m, or Slurm's MM:SS, HH:MM:SS, D-HH, D-HH:MM and D-HH:MM:SS."""
    typed = text.strip().lower()
    parts = _AMOUNT_AND_UNIT.findall(typed)
    if _NUMBER.fullmatch(typed):
        seconds = float(_number(typed))
    elif clock := _CLOCK.fullmatch(typed):
        days, first, second, third = (float(part or 0) for part in clock.groups())
        if clock[1] or clock[4]:
            seconds = ((days * 24 + first) * 60 + second) * 60 + third
        else:
            seconds = first * 60 + second
    elif parts and not _AMOUNT_AND_UNIT.sub("", typed) and all(u in _UNITS for _, u in parts):
        seconds = sum(float(_number(amount)) * _UNITS[unit] for amount, unit in parts)
    else:
        raise InputError(
            f"{excerpt(text)} is not a duration. "
            "Write it as 90 (seconds), 15m, 1h30m, 01:30:00 or 2-12:00:00."
        )
    if not 0 < seconds < float("inf"):
        raise InputError(f"A duration must be above zero and finite, but {excerpt(text)} is not.")
    return seconds


def parse_integer(text: str) -> int:
    """From 1000, 1_000 or 1e3."""
    if _GROUPED.fullmatch(text.strip()) and text.count(".") == 1:
        raise _ambiguous(text.strip())
    number = _number(text)
    if number != number.to_integral_value():
        raise InputError(f"{excerpt(text)} is not a whole number.")
    return int(number)


def parse_settings(pairs: Sequence[str]) -> dict[str, str]:
    """The values of repeated `--set KEY=VALUE`. A later one replaces an earlier one."""
    settings = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals or not key.strip():
            raise InputError(f"A setting is written KEY=VALUE, but {excerpt(pair)} is not.")
        settings[key.strip()] = value.strip()
    return settings


def bind_settings(
    function: Callable[..., object], settings: Mapping[str, object]
) -> dict[str, object]:
    """The keyword arguments that `settings` give a program's function, after its `comm`.

    Text is converted to the parameter's annotated type, or else to the type of its default.
    """
    after_comm = list(inspect.signature(function).parameters.values())[1:]
    named = {p.name: p for p in after_comm if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    others = next((p for p in after_comm if p.kind is p.VAR_KEYWORD), None)
    bound: dict[str, object] = {}
    for key, value in settings.items():
        try:
            parameter = named[name := match_name("setting", key, named)]
        except InputError:
            if others is None:
                raise
            parameter, name = others, key
        if isinstance(value, str):
            try:
                value = _convert(value, _type_of(parameter, function))
            except InputError as error:
                raise InputError(f"The setting {name!r} cannot be used. {error}") from None
        bound[name] = value
    missing = [name for name, p in named.items() if p.default is p.empty and name not in bound]
    if missing:
        options = " ".join(f"--set {name}=VALUE" for name in missing)
        raise InputError(f"The program has no default for {', '.join(missing)}. Add {options}.")
    return bound


def _ambiguous(text: str) -> InputError:
    return InputError(
        f"{excerpt(text)} is ambiguous, since its mark may part thousands or decimals. "
        f"Write {re.sub('[.,]', '', text)} or {float(text.replace(',', '.')):g}."
    )


def _number(text: str) -> Decimal:
    typed = text.strip().lower().replace("\u2212", "-")
    if (grouped := _GROUPED.fullmatch(typed)) and typed.count(".") != 1:
        if typed.count(",") == 1:
            raise _ambiguous(typed)
        return Decimal(typed.replace(grouped[1], ""))
    if not _NUMBER.fullmatch(typed):
        raise InputError(f"{excerpt(text)} is not a number. Write it as 150000, 150_000 or 1.5e5.")
    return Decimal(typed.replace(",", "."))


def _type_of(parameter: inspect.Parameter, function: Callable[..., object]) -> Any:
    if parameter.annotation is not parameter.empty:
        # One at a time: another annotation may name something imported only for type checkers.
        holder = types.SimpleNamespace(__annotations__={"value": parameter.annotation})
        scope = getattr(inspect.unwrap(getattr(function, "func", function)), "__globals__", {})
        with suppress(NameError, AttributeError, SyntaxError, TypeError):
            return typing.get_type_hints(holder, {"Path": Path, **vars(typing), **scope})["value"]
    default = parameter.default
    if default is parameter.empty or default is None:
        return Any
    if isinstance(default, tuple | list) and default:
        return types.GenericAlias(type(default), (type(default[0]), ...))
    return type(default)


def _convert(text: str, wanted: Any) -> object:
    origin, arguments = typing.get_origin(wanted) or wanted, typing.get_args(wanted)
    if origin in (typing.Union, types.UnionType):
        return _convert_to_any_of(text, arguments)
    if origin is Literal:
        return _pick(text, {str(value): value for value in arguments})
    if origin in (tuple, list, Sequence):
        return _convert_items(text, origin, arguments)
    if origin in (Any, object):
        return _untyped(text)
    if isinstance(origin, type) and issubclass(origin, Enum):
        return _pick(text, {str(m.value): m for m in origin} | dict(origin.__members__))
    if isinstance(origin, type) and hasattr(origin, "__fspath__"):
        if not text:
            raise InputError("The path is empty.")
        return expanded(text)
    if origin is bool:
        return _pick(text, _TRUTH)
    if origin is int:
        return parse_integer(text)
    if origin is float:
        return float(text if text.lower() in ("inf", "-inf") else _number(text))
    if origin is str:
        return text
    raise InputError(f"Its type, {getattr(wanted, '__name__', wanted)}, cannot be given as text.")


def _convert_to_any_of(text: str, options: tuple[Any, ...]) -> object:
    if type(None) in options and text.lower() in ("none", "null", ""):
        return None
    errors = []
    # Any text is a string or a path, so those come last.
    for option in sorted(options, key=lambda option: option in (str, Path, PurePath)):
        try:
            return _convert(text, option)
        except InputError as error:
            if option is not type(None):
                errors.append(error)
    raise errors[0]


def _convert_items(text: str, container: Any, item_types: tuple[Any, ...]) -> object:
    items = [item.strip() for item in text.strip("()[] ").split(",") if item.strip()]
    if container is not tuple or not item_types or ... in item_types:
        item_types = (item_types[:1] or (Any,)) * len(items)
    if len(items) != len(item_types):
        raise InputError(f"{excerpt(text)} must be {len(item_types)} values with commas between.")
    values = list(map(_convert, items, item_types))
    return values if container is list else tuple(values)


def _pick(text: str, values: Mapping[str, object]) -> object:
    with suppress(InputError):
        if text not in values and str(number := parse_integer(text)) in values:
            return values[str(number)]
    return values[match_name("value", text, values)]


def _untyped(text: str) -> object:
    """With no type to go by, numbers are numbers and the rest is text."""
    typed = text.lower()
    if typed in ("true", "false", "none"):
        return _TRUTH.get(typed)
    if not _NUMBER.fullmatch(typed) or ("," in typed and not _GROUPED.fullmatch(typed)):
        return text
    number = _number(typed)
    is_whole = number == int(number) and not re.search(r"\.\d*$", typed)
    return int(number) if is_whole else float(number)

"""A dataclass field that is also a flag: its usage, its help and the check of its value."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, Self, TypeVar

from dse.errors import InputError, match_name
from dse.inputs.parsing import parse_count, parse_duration

_T = TypeVar("_T")
_Reader = Callable[[Any], Any]  # From a value, as typed or as passed, to a checked one.


class Flag(NamedTuple):
    names: list[str]
    metavar: str
    help: str
    read: _Reader
    only: tuple[str, ...]  # The backends on which it means something; empty for all.


class _OutOfRangeError(InputError):
    """Its message goes on from the flag's name."""


@dataclass(frozen=True)
class Flagged:
    def given(self) -> Iterator[tuple[str, Flag, Any]]:
        """The flags that are not at their defaults."""
        for each in fields(self):
            if Flag in each.metadata and (value := getattr(self, each.name)) != each.default:
                yield each.name, each.metadata[Flag], value

    def checked(self) -> Self:
        """With text parsed and names in their proper spelling. Refuses what is out of range."""
        values = {}
        for name, flag, value in self.given():
            try:
                values[name] = flag.read(value)
            except InputError as error:
                colon = "" if isinstance(error, _OutOfRangeError) else ":"
                raise InputError(f"{flag.names[0]}{colon} {error}") from None
        return replace(self, **values)


def option(default: _T, usage: str, help: str, read: _Reader, only: tuple[str, ...] = ()) -> _T:
    *names, metavar = usage.split()
    flag = Flag(names, metavar, help, read, only)
    return field(default=default, kw_only=True, metadata={Flag: flag})


def choice(default: _T, flag: str, help: str, known: str, only: tuple[str, ...] = ()) -> _T:
    names = known.split()
    help += f": {', '.join(names[:-1])} or {names[-1]}."
    return option(
        default, f"{flag} NAME", help, lambda name: match_name(flag[2:], name, names), only
    )


def whole(low: int, high: int) -> _Reader:
    def read(given: Any) -> int:
        value = parse_count(given) if isinstance(given, str) else given
        if not (isinstance(value, int) and low <= value <= high):
            raise _OutOfRangeError(f"must be a whole number from {low} to {high:,}, not {value}.")
        return value

    return read


def duration(given: Any) -> float:
    seconds: float = parse_duration(given) if isinstance(given, str) else given
    if not seconds > 0:
        raise _OutOfRangeError(f"must be above 0 seconds, not {seconds}.")
    return seconds

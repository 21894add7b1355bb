"""A dataclass field that is also a flag: its usage, its help and the check of its value."""

from collections.abc import Callable
from dataclasses import field
from functools import partial
from typing import Any, NamedTuple, TypeVar

from dse.errors import InputError, match_name
from dse.inputs.parsing import parse_integer

_T = TypeVar("_T")
_Reader = Callable[[str], Any]


class Flag(NamedTuple):
    names: list[str]
    metavar: str
    help: str
    read: _Reader
    only: tuple[str, ...]  # The backends on which it means something; empty for all.


def option(default: _T, usage: str, help: str, read: _Reader, only: tuple[str, ...] = ()) -> _T:
    *names, metavar = usage.split()
    flag = Flag(names, metavar, help, read, only)
    return field(default=default, kw_only=True, metadata={Flag: flag})


def choice(default: _T, flag: str, help: str, known: str, only: tuple[str, ...] = ()) -> _T:
    names = known.split()
    help += f": {', '.join(names[:-1])} or {names[-1]}."
    return option(default, f"{flag} NAME", help, partial(match_name, flag[2:], known=names), only)


def whole(low: int, high: int) -> _Reader:
    def read(text: str) -> int:
        if not low <= (value := parse_integer(text)) <= high:
            raise InputError(f"It must be from {low} to {high:,}, not {value}.")
        return value

    return read

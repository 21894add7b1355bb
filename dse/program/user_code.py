"""Find the user's line, for statements and for errors, and the files that it names."""

import inspect
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path

from dse.errors import ProgramError
from dse.files import expanded

MAX_SOURCE_BYTES = 4 * 2**20
_HERE = Path(__file__).parent
_LONGEST_PLACE = 200
_place: ContextVar[str | None] = ContextVar("place", default=None)


@contextmanager
def located(at: str | None) -> Iterator[None]:
    """Serve a builder call's `at=`: its ops and its refusals name that place in the application."""
    if at is not None and not (isinstance(at, str) and at.strip() and at.isprintable()):
        raise refusal(f"at takes one line of text, such as 'jacobi.cpp:277', not {at!r}.")
    if at and len(at) > _LONGEST_PLACE:
        raise refusal(f"at may have {_LONGEST_PLACE} characters, not {len(at):,}.")
    outer = _place.set(at)
    try:
        yield
    finally:
        _place.reset(outer)


def caller() -> str:
    """Where the statement that is being taken down stands: its `at=`, or else its file:line."""
    return _place.get() or _python_line()


def _python_line() -> str:
    path, line = calling_line()
    return f"{path.name}:{line}"


def calling_line() -> tuple[Path, int]:
    frame = inspect.currentframe()
    while frame is not None:
        code = frame.f_code
        from_dataclass = (code.co_filename, code.co_name) == ("<string>", "__init__")
        if not from_dataclass and (path := _users_code(code.co_filename)):
            return path, frame.f_lineno
        frame = frame.f_back
    return Path("?"), 0


def refusal(message: str) -> ProgramError:
    at = _place.get()
    where = f"{at} ({_python_line()})" if at else _python_line()
    return ProgramError(f"{where}: {message}")


@contextmanager
def at_users_line() -> Iterator[None]:
    """Put the user's line before a refusal from code that knows nothing of it."""
    try:
        yield
    except ProgramError as error:
        raise refusal(str(error)) from None


def users_file(given: str | os.PathLike[str]) -> Path | None:
    """A file in the working folder, or else beside the user's code."""
    places = (Path.cwd(), calling_line()[0].absolute().parent)
    return next(filter(Path.is_file, (each / expanded(given) for each in places)), None)


def names_a_file(given: str | os.PathLike[str]) -> bool:
    """As against being C itself."""
    return not isinstance(given, str) or bool(
        re.fullmatch(r"(?i)[^\n;{]*\.(cuh?|[ch](pp|xx)?|cc|hh)", given)
    )


def read_source(given: str | os.PathLike[str]) -> tuple[Path, str]:
    if (path := users_file(given)) is None:
        raise ProgramError(
            f"There is no file {os.fspath(given)!r} in {Path.cwd()}, or beside the program's file."
        )
    text = text_of(path)
    if "\0" in text:
        raise ProgramError(f"{path} is not UTF-8 text.")
    return path, text


def text_of(path: Path) -> str:
    """A file of C, whose comments may be in any encoding."""
    if path.stat().st_size > MAX_SOURCE_BYTES:
        raise ProgramError(f"{path} is over {MAX_SOURCE_BYTES >> 20} MiB, the most that dse reads.")
    return path.read_text("utf-8-sig", errors="replace")


@cache
def _users_code(filename: str) -> Path | None:
    path = Path(filename)
    return None if path.is_relative_to(_HERE) or path.name == "contextlib.py" else path

"""Find a program's function and call it, showing the user's lines when it fails."""

import importlib.util
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from dse.errors import DseError, InputError, ProgramError, match_name, unknown_name
from dse.files import expanded
from dse.program.builder.program import Program

ProgramFunction = Callable[..., Program]
_MODULE_PREFIX = "_dse_program_"
_PACKAGE = Path(__file__).parent.parent


def load_program(name: str) -> ProgramFunction:
    """The function behind an installed program's name, or behind `file.py:function`."""
    file, colon, function = name.rpartition(":")
    if colon and not name.endswith(".py"):
        return _from_file(expanded(file), function)
    if name.endswith(".py"):
        raise InputError(f"Name the function that builds the program too: {name}:FUNCTION.")
    installed = {entry.name: entry for entry in entry_points(group="dse.programs")}
    loaded: ProgramFunction = installed[match_name("program", name, sorted(installed))].load()
    return loaded


def is_loading() -> bool:
    """Whether the caller was reached from the top level of a program's file."""
    return any(
        frame.f_code.co_name == "<module>"
        and frame.f_globals.get("__name__", "").startswith(_MODULE_PREFIX)
        for frame, _ in traceback.walk_stack(sys._getframe())
    )


def call_program(function: ProgramFunction, comm: Any, settings: Mapping[str, Any]) -> Program:
    with _blaming_the_program():
        program = function(comm, **settings)
    if not isinstance(program, Program):
        name = getattr(function, "__name__", "The program's function")
        raise ProgramError(f"{name} must return a dse.Program, but returned {program!r}.")
    return program


@cache
def is_users(filename: str) -> bool:
    """Whether a source file is neither dse's own nor a library's."""
    path = Path(filename)
    if path.is_relative_to(_PACKAGE):
        return path.is_relative_to(_PACKAGE / "programs")
    libraries = (sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    return not filename.startswith("<frozen") and not any(map(path.is_relative_to, libraries))


def users_traceback(error: BaseException) -> str:
    """The error, with the frames of dse and of libraries left out where there are others."""
    frames = traceback.extract_tb(error.__traceback__)
    # The first frames may be the script that started dse.
    inside = next((i for i, frame in enumerate(frames) if not is_users(frame.filename)), 0)
    shown = [frame for frame in frames[inside:] if is_users(frame.filename)]
    if not shown and not isinstance(error, SyntaxError):
        shown = list(frames[-3:])
    return "".join(traceback.format_list(shown) + traceback.format_exception_only(error)).rstrip()


@contextmanager
def _blaming_the_program() -> Iterator[None]:
    try:
        yield
    except DseError:
        raise
    except (Exception, SystemExit) as error:
        raise ProgramError(f"The program could not be built:\n{users_traceback(error)}") from error


def _from_file(path: Path, name: str) -> ProgramFunction:
    # A name of its own keeps a file called, say, random.py from replacing that module.
    spec = importlib.util.spec_from_file_location(_MODULE_PREFIX + path.stem, path.absolute())
    if not path.is_file() or spec is None or spec.loader is None:
        raise InputError(f"There is no Python file {str(path)!r}.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if str(path.absolute().parent) not in sys.path:
        sys.path.append(str(path.absolute().parent))
    with _blaming_the_program():
        spec.loader.exec_module(module)
    function: ProgramFunction | None = getattr(module, name, None)
    if not callable(function):
        own = [k for k, v in vars(module).items() if getattr(v, "__module__", "") == spec.name]
        raise unknown_name(f"function in {path.name}", name, own)
    return function

"""Numba's cache, made safe for ranks that start together."""

import fcntl
import pickle
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable

_F = TypeVar("_F", bound=Callable[..., Any])


def jit(function: Callable[..., Any]) -> Any:
    """The function for `specialise`: cached, and run without the GIL."""
    options = {"error_model": "numpy", "nogil": True}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # No folder for the cache can be written.
        return numba.njit(**options)(function)


def inner(function: _F) -> _F:
    """For what a `jit` function calls. It may not allocate, so passing arrays costs nothing."""
    register = register_jitable(error_model="numpy", _nrt=False, forceinline=True)
    return cast(_F, register(function))


def specialise(function: Any, arguments: tuple[Any, ...]) -> Any:
    """Numba's result of compiling for these arguments. One process compiles, and the rest load.

    Numba writes a cache's index before its code, so without a lock a rank can load stale code.
    """
    types = tuple(map(function.typeof_pyval, arguments))
    if types not in function.overloads:
        try:
            with (
                _locked(function, fcntl.LOCK_SH),
                suppress(_NotCachedError),
                event.install_listener("numba:compile", _OnlyLoad()),
            ):
                function.compile(types)
            if types not in function.overloads:
                with _locked(function, fcntl.LOCK_EX):
                    function.compile(types)
        except (OSError, EOFError, pickle.UnpicklingError):  # A full disk, or a damaged cache.
            if types not in function.overloads:
                fresh = numba.jit(locals=function.locals, **function.targetoptions)
                function.add_overload(specialise(fresh(function.py_func), arguments))
    return function.overloads[types]


class _NotCachedError(Exception):
    pass


class _OnlyLoad(event.Listener):  # type: ignore[misc]
    def on_start(self, _: object) -> None:
        raise _NotCachedError

    def on_end(self, _: object) -> None:
        pass


@contextmanager
def _locked(function: Any, mode: int) -> Iterator[None]:
    with ExitStack() as stack:
        if folder := function.stats.cache_path:
            with suppress(OSError):  # Some file systems have no locks.
                file = stack.enter_context(Path(folder, f"{function.__name__}.lock").open("a+"))
                fcntl.flock(file, mode)
        yield

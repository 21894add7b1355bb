"""The ways to give a kernel."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from dse.core.schedule import Value
from dse.program.parameters import Parameter, parameters_of
from dse.program.user_code import at_users_line, calling_line, names_a_file, read_source, refusal

Call = Callable[[], object]


@dataclass(frozen=True)
class CudaSource:
    """A `__global__` function in CUDA C++. `code` is its source, or the path of a file.

    `lanes` threads are started for each of the op's `threads` along x: 32 gives each a warp.
    `constants` has the values of `__constant__` variables, by name. They, `shared_bytes`, the
    values of `macros` and the arguments in `template` may be parameters.
    """

    code: str | os.PathLike[str]
    function: str
    lanes: int = 1
    shared_bytes: int | Parameter = 0
    options: tuple[str, ...] = ()
    _: KW_ONLY
    macros: Mapping[str, Value | Parameter] = field(default_factory=dict, hash=False)
    template: Sequence[Value | Parameter] = ()
    constants: Mapping[str, Any] = field(default_factory=dict, compare=False)
    # The file that the code was read from, or else the Python file that gave it.
    file: Path = field(default_factory=lambda: calling_line()[0].absolute())

    def __post_init__(self) -> None:
        if names_a_file(self.code):
            with at_users_line():
                vars(self)["file"], vars(self)["code"] = read_source(self.code)
        for field_name, given in (("macros", self.macros), ("constants", self.constants)):
            if not isinstance(given, Mapping) or not all(isinstance(key, str) for key in given):
                raise refusal(f"{field_name} must map names to values, not be {given!r}.")
            vars(self)[field_name] = dict(given)
        vars(self).update(options=axes(self.options), template=axes(self.template))


@dataclass(frozen=True)
class Prepared:
    """A function with set-up that must stay outside the timer, such as making descriptors.

    `prepare` takes the op's arguments and returns a function that takes none.
    """

    prepare: Callable[..., Call]


Function = Callable[..., object] | Prepared


@dataclass(frozen=True)
class Kernel:
    """One computation, for each backend that should be able to run it."""

    cpu: Function | None = None
    cuda: Function | CudaSource | None = None


# A count of threads or blocks, or one for each of up to three axes, x first.
Extent = int | Parameter | tuple[int | Parameter, ...]


class Blocks(tuple[Any, ...]):
    """An extent that counts blocks, where threads are the rule."""


def parameters_in(
    kernel: Kernel, arguments: Iterable[object], threads: Extent, block: Extent
) -> tuple[str, ...]:
    """The names of the parameters that a launch depends on."""
    used = list(arguments)
    if isinstance(source := kernel.cuda, CudaSource):
        used += [*axes(block), *axes(threads), source.shared_bytes]
        used += [source.macros, source.template, source.constants]
    return parameters_of(used)


def axes(extent: Any) -> tuple[Any, ...]:
    return tuple(extent) if isinstance(extent, tuple | list) else (extent,)


def prototype_of(work: Kernel | Function) -> str | None:
    """The C prototype of the function that does the work, on the GPU for preference."""
    versions = (work.cuda, work.cpu) if isinstance(work, Kernel) else (work,)
    return next(filter(None, (getattr(each, "prototype", None) for each in versions)), None)


@dataclass(frozen=True, eq=False)
class Cell:
    """An argument that is read from host memory each time that its call is made."""

    array: Any  # A NumPy array of no axes.


def current(arguments: Iterable[Any]) -> tuple[Any, ...]:
    """With the number that each `Cell` holds now."""
    return tuple(each.array[()] if isinstance(each, Cell) else each for each in arguments)


class _PartialWithCells(partial[object]):
    def __call__(self) -> object:
        return self.func(*current(self.args))


def bind_function(function: Function, arguments: tuple[Any, ...]) -> Call:
    if isinstance(function, Prepared):
        return function.prepare(*arguments)
    if any(isinstance(each, Cell) for each in arguments):
        return _PartialWithCells(function, *arguments)
    return partial(function, *arguments)

"""The ways to give a kernel, and the parameters that the search passes to it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

Call = Callable[[], object]


@dataclass(frozen=True)
class CudaSource:
    """An `extern "C" __global__` function in CUDA C, launched on a one-dimensional grid.

    `lanes` threads are started for each of the op's `threads`: 32 gives each a warp.
    """

    code: str
    function: str
    lanes: int = 1
    shared_bytes: int = 0
    options: tuple[str, ...] = ()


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


@dataclass(frozen=True)
class Parameter:
    """Stands for the value that the search picks. Pass it in an op's `args`, or as `block`."""

    name: str


# A count of threads or blocks, or one for each of up to three axes, x first.
Extent = int | Parameter | tuple[int | Parameter, ...]


def parameters_in(
    kernel: Kernel, arguments: Iterable[object], threads: Extent, block: Extent
) -> tuple[str, ...]:
    """The names of the parameters that a launch depends on."""
    used = list(arguments)
    if isinstance(kernel.cuda, CudaSource):
        used += [*axes(block), *axes(threads)]
    return tuple(dict.fromkeys(each.name for each in used if isinstance(each, Parameter)))


def axes(extent: Any) -> tuple[Any, ...]:
    return tuple(extent) if isinstance(extent, tuple | list) else (extent,)


def prototype_of(work: Kernel | Function) -> str | None:
    """The C prototype of the function that does the work, on the GPU for preference."""
    versions = (work.cuda, work.cpu) if isinstance(work, Kernel) else (work,)
    return next(filter(None, (getattr(each, "prototype", None) for each in versions)), None)


def as_kernel(given: Kernel | CudaSource | Function) -> Kernel:
    """A bare function serves both backends, as NumPy's ufuncs do."""
    if isinstance(given, Kernel):
        return given
    return Kernel(cuda=given) if isinstance(given, CudaSource) else Kernel(given, given)


def bind_function(function: Function, arguments: tuple[Any, ...]) -> Call:
    if isinstance(function, Prepared):
        return function.prepare(*arguments)
    return partial(function, *arguments)

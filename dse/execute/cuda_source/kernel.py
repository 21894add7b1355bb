"""Compile a variant of a `CudaSource`, and give it what an op passes, since CUDA checks nothing."""

import ctypes
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from dse.core.digest import digest
from dse.errors import ProgramError
from dse.execute.backends.base import Work
from dse.execute.cuda_source import cache
from dse.execute.cuda_source.nvcc import Nvcc
from dse.execute.cuda_source.nvrtc import Nvrtc
from dse.execute.cuda_source.signature import prototype_of
from dse.execute.cuda_source.unit import PROBES, Compiled, CompileError, Unit, unit_of
from dse.execute.cuda_source.variables import Module
from dse.program.foreign.includes import included
from dse.program.foreign.matching import checked, slots_of
from dse.program.foreign.types import CType, Prototype
from dse.program.foreign.values import Bytes, converted
from dse.program.kernels import Cell, CudaSource

_NOISE = re.compile(
    r"^(__nv_name_map|.*: warning|Remark:|\d+ .*errors? detected|[Cc]ompilation term)"
    r".*\n?(  .*\n)*",
    re.MULTILINE,
)
# With these, it is not the source that nvcc has found fault with.
_NOT_SET_UP = re.compile(r"nvcc fatal|No such file|unsupported GNU version")


class CompiledKernel(NamedTuple):
    compiled: Compiled
    declared: Prototype
    constants: dict[str, CType]
    has_state: bool  # It writes a __device__ variable.

    @property
    def symbol(self) -> str:
        return self.compiled.symbols[self.declared.name]

    def arguments(self, work: Work, owners: list[Any]) -> list[Bytes | Cell]:
        """A value for each parameter. What they point to is added to `owners`."""
        launch, parameters = work.launch, self.declared.parameters
        # Unlike their arrays, the op's buffers tell their names and whether they are written.
        stated = launch.arguments if launch else work.arguments
        written = launch.written if launch else frozenset()
        slots = slots_of(self.declared, stated, launch.in_order if launch else True)
        values: list[Bytes | Cell] = []
        for parameter, slot in zip(parameters, slots, strict=True):
            assert slot is not None  # A kernel has no parameter for the op's stream.
            checked(parameter, stated[slot], written, [])
            value = work.arguments[slot]
            values.append(
                value if isinstance(value, Cell) else checked(parameter, value, written, owners)
            )
            _refuse_host_memory(parameter.label, owners)
        return values

    def constant_values(self, source: CudaSource, owners: list[Any]) -> dict[str, bytes]:
        """The bytes for each symbol. An array may be given just its first items."""
        values = {}
        for name, value in source.constants.items():
            what, kind = f"The constant {name}", self.constants[name]
            assert kind.dtype is not None
            is_list = isinstance(value, list | tuple) or np.ndim(value) > 0
            if kind.dtype.shape and is_list and 0 < len(value) < kind.dtype.shape[0]:
                shape = len(value), *kind.dtype.shape[1:]
                kind = kind._replace(dtype=np.dtype((kind.dtype.base, shape)))
            values[self.compiled.symbols[name]] = converted(what, kind, value, owners).tobytes()
            _refuse_host_memory(what, owners)
        return values


class Compiler:
    """nvcc where there is one, and NVRTC where there is none or it fails."""

    def __init__(self, architecture: int, driver_major: int | None = None) -> None:
        self._architecture, self._driver_major = architecture, driver_major
        self._modules: dict[str, Module] = {}
        self._kernels: dict[object, CompiledKernel | str] = {}

    @cached_property
    def tools(self) -> list[Nvcc | Nvrtc]:
        found: list[Nvcc | Nvrtc] = []
        with suppress(OSError):
            nvcc = Nvcc()
            if nvcc.major <= (self._driver_major or nvcc.major):  # Else its binaries do not load.
                found.append(nvcc)
        with suppress(OSError):
            found.append(Nvrtc())
        return found

    def kernel(self, source: CudaSource, beside: Sequence[str] = ()) -> CompiledKernel:
        """What is named `beside` it is compiled at the same time."""
        variant = source.function, source.options, *source.macros.items(), *source.constants
        key = source.code, source.file, variant, tuple(beside)
        if key not in self._kernels:
            try:
                self._kernels[key] = self._kernel(source, beside)
            except ProgramError as error:
                self._kernels[key] = str(error)  # So that it is not compiled again.
        if isinstance(found := self._kernels[key], str):
            raise ProgramError(found)
        return found

    def _kernel(self, source: CudaSource, beside: Sequence[str]) -> CompiledKernel:
        unit, wanted = unit_of(source), [source.function, *source.constants]
        try:
            module = self._together(unit, wanted, beside)
        except CompileError as error:
            raise _explained(source, wanted, str(error)) from None
        if not module.is_kernel(source.function):
            raise _not_found(source, source.function)
        for name in source.constants:
            if not module.is_variable(name):
                raise _not_found(source, name)
        module.check(source.function, source.constants, beside)
        confirms = partial(self._confirms, unit, module.compiled)
        declared, *variables = (
            prototype_of(unit, module.compiled, name, confirms) for name in wanted
        )
        constants = {each.name: each.parameters[0].type for each in variables}
        return CompiledKernel(module.compiled, declared, constants, module.has_state(declared.name))

    def _confirms(self, unit: Unit, compiled: Compiled, claims: str) -> bool:
        """Whether the compiler that made `compiled` takes these claims too."""
        try:
            again = self._module(unit._replace(claims=claims), list(compiled.symbols))
        except CompileError:
            return False
        return again.compiled.compiler == compiled.compiler

    def _together(self, unit: Unit, wanted: list[str], beside: Sequence[str]) -> Module:
        if set(wanted) < set(beside):  # Not so for a template with other arguments than as written.
            with suppress(CompileError):  # The mistake may be another kernel's.
                return self._module(unit, sorted(set(beside)))
        return self._module(unit, wanted)

    def _module(self, unit: Unit, names: list[str]) -> Module:
        headers = included(unit.file, unit.text, unit.options)
        tools = [each.identity for each in self.tools]
        given = unit.text + unit.claims, unit.options, headers, names
        key = digest([*given, self._architecture, tools])
        if key not in self._modules:
            self._modules[key] = Module(cache.load(key) or self._compile(unit, names, key))
        return self._modules[key]

    def _compile(self, unit: Unit, names: list[str], key: str) -> Compiled:
        logs = []
        for tool in self.tools:
            try:
                compiled = tool.compile(unit, names, self._architecture)
            except CompileError as error:
                logs.append(str(error))
                continue
            cache.store(key, compiled)
            return compiled
        logs.sort(key=lambda log: bool(_NOT_SET_UP.search(log)))
        raise CompileError(logs[0] if logs else "Neither nvcc nor NVRTC is installed.")


def _refuse_host_memory(what: str, owners: Sequence[Any]) -> None:
    if any(isinstance(each, np.ndarray | ctypes.Structure) for each in owners):
        raise ProgramError(f"{what} needs device memory for a pointer, but is given host memory.")


def _explained(source: CudaSource, names: Sequence[str], log: str) -> ProgramError:
    first = next(iter(re.findall(r".*\berror\b.*", log)), "")
    if asked := re.match(rf"{PROBES}\((\d+)\)", first):
        return _not_found(source, names[int(asked[1]) - 1])
    macros = [f"-D{name}={value}" for name, value in source.macros.items()]
    macros += [each for each in source.options if each.startswith("-D")]
    variant = f" with {' '.join(macros)}" if macros else ""
    log = re.sub(r"\n\n+", "\n", _NOISE.sub("", log).strip("\0\n"))
    return ProgramError(f"The source of {source.function} does not compile{variant}:\n{log}")


def _not_found(source: CudaSource, name: str) -> ProgramError:
    if name != source.function:
        return ProgramError(
            f"The source has no __constant__ or __device__ variable named {name!r}. One in a "
            f"namespace needs its full name."
        )
    return ProgramError(
        f"The source has no single __global__ function named {name!r}. A template needs its "
        f"arguments, and a function in a namespace needs its full name."
    )

"""Compile a program's CUDA sources with NVRTC alone, where there may be no GPU and no CuPy."""

import ctypes
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from dse.errors import ProgramError
from dse.execute.backends.base import Work
from dse.execute.cuda_source.grid import grid_of, sized
from dse.execute.cuda_source.signature import parameters_in_probe, typed_arguments
from dse.execute.cuda_source.unit import Unit, compile_error, names_of, unit_of
from dse.program.foreign.library import path_of
from dse.program.kernels import CudaSource
from dse.program.parameters import resolved
from dse.program.planning.plan import Plan
from dse.program.statements import Launch

ARCHITECTURE = "sm_90"
_CUPYS_OPTIONS = ("-ftz=true", "--device-as-default-execution-space")
_CUPYS_HEADERS = ("cupy/_cccl/cub", "cupy/_cccl/thrust", "cupy/_cccl/libcudacxx", "")
_LARGEST_BLOCK = 1024


class Compiled(NamedTuple):
    mangled: dict[str, str]  # Empty if it failed.
    log: str


class Nvrtc:
    def __init__(self) -> None:
        """Raises OSError if it is not installed."""
        self._library, toolkit = _find()
        cupy = find_spec("cupy")
        own = Path(cupy.origin).with_name("_core") / "include" if cupy and cupy.origin else None
        folders = [*(own / each for each in _CUPYS_HEADERS if own), toolkit]
        self._options = [*_CUPYS_OPTIONS, *(f"-I{each}" for each in folders if each)]

    def compile(self, unit: Unit, names: Sequence[str], architecture: str) -> Compiled:
        nvrtc, program, size = self._library, ctypes.c_void_p(), ctypes.c_size_t()
        options = [
            each.encode() for each in (*unit.options, *self._options, f"-arch={architecture}")
        ]
        nvrtc.nvrtcCreateProgram(ctypes.byref(program), unit.text.encode(), None, 0, None, None)
        for name in names:
            nvrtc.nvrtcAddNameExpression(program, name.encode())
        listed = (ctypes.c_char_p * len(options))(*options)
        mangled, text = {}, ctypes.c_char_p()
        if not nvrtc.nvrtcCompileProgram(program, len(options), listed):
            for name in names:
                nvrtc.nvrtcGetLoweredName(program, name.encode(), ctypes.byref(text))
                mangled[name] = (text.value or b"").decode()
        nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
        nvrtc.nvrtcGetProgramLog(program, log := ctypes.create_string_buffer(size.value + 1))
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
        return Compiled(mangled, log.value.decode(errors="replace"))


def preview(plan: Plan) -> str:
    """Compile each kernel with its parameters as written, and check its launches.

    Returns a line that says so, or none if there is no CUDA source.
    """
    decisions = plan.draft.defaults
    launches: dict[CudaSource, list[Work]] = defaultdict(list)
    for statement in plan.statements:
        if isinstance(action := statement.action, Launch):
            arguments = resolved(action.arguments, decisions)
            for kernel in action.kernels.values():
                work = sized(Work(kernel, arguments, (), (), str(statement)), action, decisions)
                if isinstance(work.kernel.cuda, CudaSource):
                    launches[work.kernel.cuda].append(work)
    if not launches:
        return ""
    try:
        nvrtc = Nvrtc()
    except OSError:
        return "CUDA source: not compiled, since NVRTC is not installed."
    units: dict[Unit, list[CudaSource]] = defaultdict(list)
    for source in launches:
        units[unit_of(source)].append(source)
    problems = [text for each in units.items() for text in _problems(nvrtc, *each, launches)]
    if problems:
        raise ProgramError("\n".join(problems))
    return f"CUDA source: compiles with NVRTC for {ARCHITECTURE}, with parameters as written."


def _problems(
    nvrtc: Nvrtc, unit: Unit, sources: list[CudaSource], launches: dict[CudaSource, list[Work]]
) -> list[str]:
    def compiled(some: list[CudaSource]) -> Compiled:
        names = dict.fromkeys(name for source in some for name in names_of(source))
        return nvrtc.compile(unit, list(names), ARCHITECTURE)

    together = compiled(sources)
    problems: list[str] = []
    for source in sources:
        mangled, log = together if together.mangled or len(sources) == 1 else compiled([source])
        if not mangled:  # The other kernels of this file would mostly repeat the error.
            return [*problems, f"{launches[source][0].label}: {compile_error(source, log)}"]
        parameters = parameters_in_probe(mangled[names_of(source)[1]])
        for work in launches[source]:
            try:
                typed_arguments(source.function, parameters, work.arguments)
                grid_of(source, work, _LARGEST_BLOCK)
            except ProgramError as error:
                problems.append(f"{work.label}: {error}")
                break
    return problems


def _find() -> tuple[ctypes.CDLL, str | None]:
    """The library and the toolkit's headers, found as CuPy finds them if it is installed."""
    with suppress(ImportError, RuntimeError):
        from cuda import pathfinder

        path = pathfinder.load_nvidia_dynamic_lib("nvrtc").abs_path
        return ctypes.CDLL(path), pathfinder.find_nvidia_header_directory("cudart")
    library = ctypes.CDLL("libnvrtc.so")
    return library, str(path_of(library).resolve().parent.with_name("include"))

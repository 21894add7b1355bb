"""Find the design rules that make a CUDA+MPI program fast.

What this module exports is the public API. Names load on first use, so that importing is quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dse.api import Run, explore, load
    from dse.core.schedule import Schedule, Step
    from dse.errors import DseError, InputError, ProgramError
    from dse.matrices import read_matrix, read_matrix_rows
    from dse.program.access import Range, atomic, reads, updates, value, writes
    from dse.program.buffers import Buffer
    from dse.program.builder.program import Program
    from dse.program.foreign.function import CFunction
    from dse.program.kernels import CudaSource, Kernel, Prepared
    from dse.program.parameters import Parameter
    from dse.program.statements import Request
    from dse.runner import Runner

__all__ = [
    "Buffer",
    "CFunction",
    "CudaSource",
    "DseError",
    "InputError",
    "Kernel",
    "Parameter",
    "Prepared",
    "Program",
    "ProgramError",
    "Range",
    "Request",
    "Run",
    "Runner",
    "Schedule",
    "Step",
    "atomic",
    "explore",
    "load",
    "read_matrix",
    "read_matrix_rows",
    "reads",
    "updates",
    "value",
    "writes",
]

_MODULES = {
    "api": ("Run", "explore", "load"),
    "core.schedule": ("Schedule", "Step"),
    "errors": ("DseError", "InputError", "ProgramError"),
    "matrices": ("read_matrix", "read_matrix_rows"),
    "program.access": ("Range", "atomic", "reads", "updates", "value", "writes"),
    "program.buffers": ("Buffer",),
    "program.builder.program": ("Program",),
    "program.foreign.function": ("CFunction",),
    "program.kernels": ("CudaSource", "Kernel", "Prepared"),
    "program.parameters": ("Parameter",),
    "program.statements": ("Request",),
    "runner": ("Runner",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"dse.{module}"), name)
        raise AttributeError(f"module 'dse' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__

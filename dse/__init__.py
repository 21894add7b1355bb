"""Find the design rules that make a CUDA+MPI program fast.

What this module exports is the public API. Names load on first use, so that importing is quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dse.api import Run as Run
    from dse.api import explore as explore
    from dse.api import load as load
    from dse.core.schedule import Schedule as Schedule
    from dse.core.schedule import Step as Step
    from dse.errors import DseError as DseError
    from dse.errors import InputError as InputError
    from dse.errors import ProgramError as ProgramError
    from dse.matrices import read_matrix as read_matrix
    from dse.matrices import read_matrix_rows as read_matrix_rows
    from dse.program.access import Range as Range
    from dse.program.access import atomic as atomic
    from dse.program.access import reads as reads
    from dse.program.access import updates as updates
    from dse.program.access import value as value
    from dse.program.access import writes as writes
    from dse.program.buffers import Buffer as Buffer
    from dse.program.builder.program import Program as Program
    from dse.program.foreign.function import CFunction as CFunction
    from dse.program.kernels import CudaSource as CudaSource
    from dse.program.kernels import Kernel as Kernel
    from dse.program.kernels import Prepared as Prepared
    from dse.program.parameters import Parameter as Parameter
    from dse.program.statements import Request as Request
    from dse.runner import Runner as Runner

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
    __all__ = sorted(name for names in _MODULES.values() for name in names)

    def __getattr__(name: str) -> Any:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"dse.{module}"), name)
        raise AttributeError(f"module 'dse' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__

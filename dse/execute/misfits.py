"""Find, with no device and no memory, the ops whose functions do not take their arguments."""

import inspect
from collections.abc import Iterator, Sequence
from types import FunctionType, SimpleNamespace
from typing import Any

from dse.errors import ProgramError
from dse.execute.backends.signature import typed_arguments
from dse.program.buffers import Buffer, has_gaps
from dse.program.kernels import CudaSource, Prepared
from dse.program.parameters import resolved
from dse.program.plan import Plan
from dse.program.statements import HostCall, Launch


def misfits(plan: Plan) -> Iterator[str]:
    """These are no refusals, since sim calls nothing and each live backend only its own version."""
    defaults = {each.name: each.default for each in plan.structure.decisions}
    for statement in plan.draft.statements:
        action = statement.action
        if isinstance(action, Launch):
            versions = [each for k in action.kernels.values() for each in (k.cpu, k.cuda)]
        elif isinstance(action, HostCall):
            versions = [action.function]
        else:
            continue
        arguments = [
            _device_array(each) if isinstance(each, Buffer) else resolved(each, defaults)
            for each in action.arguments
        ]
        problems = (_problem(version, arguments) for version in versions)
        for problem in dict.fromkeys(filter(None, problems)):
            yield f"{statement} will fail when it runs. {problem}"


def _problem(version: Any, arguments: Sequence[Any]) -> str:
    if isinstance(version, CudaSource):
        try:
            typed_arguments(version, arguments)
        except ProgramError as error:
            return str(error)
    function = version.prepare if isinstance(version, Prepared) else version
    function = getattr(function, "py_func", function)  # Numba's.
    if isinstance(function, FunctionType):
        try:
            inspect.signature(function, follow_wrapped=False).bind(*arguments)
        except TypeError as error:
            return f"{function.__name__} cannot take its {len(arguments)} arguments: {error}."
    return ""


def _device_array(buffer: Buffer) -> object:
    flags = SimpleNamespace(c_contiguous=not has_gaps(buffer))
    return SimpleNamespace(__cuda_array_interface__={}, dtype=buffer.dtype, flags=flags)

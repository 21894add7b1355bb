"""Find, with no device and no memory, the Python functions that do not take their arguments."""

import inspect
from collections.abc import Iterator, Sequence
from types import FunctionType
from typing import Any

from dse.program.kernels import Prepared
from dse.program.planning.plan import Plan
from dse.program.statements import HostCall, Launch


def argument_mismatches(plan: Plan) -> Iterator[str]:
    """These are no refusals, since sim calls nothing and each live backend only its own version."""
    for statement in plan.draft.statements:
        action = statement.action
        if not isinstance(action, Launch | HostCall):
            continue
        problems = (_problem(version, action.arguments) for version in statement.functions)
        for problem in dict.fromkeys(filter(None, problems)):
            yield f"{statement} will fail when it runs. {problem}"


def _problem(version: Any, arguments: Sequence[Any]) -> str:
    function = version.prepare if isinstance(version, Prepared) else version
    function = getattr(function, "py_func", function)  # Numba's.
    if isinstance(function, FunctionType):
        try:
            inspect.signature(function, follow_wrapped=False).bind(*arguments)
        except TypeError as error:
            return f"{function.__name__} cannot take its {len(arguments)} arguments: {error}."
    return ""

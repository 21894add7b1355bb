"""Compile a program's CUDA sources and check their launches, where there may be no GPU."""

from dse.errors import ProgramError
from dse.execute.backends.base import Work
from dse.execute.cuda_source.grid import grid_of, names_by_source, sized
from dse.execute.cuda_source.kernel import Compiler
from dse.program.kernels import CudaSource
from dse.program.parameters import resolved
from dse.program.planning.plan import Plan
from dse.program.statements import Launch

_ARCHITECTURE, _LARGEST_BLOCK = 90, 1024


def preview(plan: Plan) -> str:
    """With parameters as written. Returns a line that says so, or none if there is no source."""
    decisions, names = plan.draft.defaults, names_by_source(plan.draft)
    if not names:
        return ""
    compiler = Compiler(_ARCHITECTURE)
    if not compiler.tools:
        return "CUDA source: not compiled, since neither nvcc nor NVRTC is installed."
    used: set[str] = set()
    problems: dict[object, str] = {}  # The other kernels of a source mostly repeat its first.
    for statement in plan.statements:
        launch = statement.action
        if not isinstance(launch, Launch):
            continue
        for kernel in launch.kernels.values():
            work = Work(kernel, resolved(launch.arguments, decisions), (), ())
            work = sized(work, launch, decisions, names)
            source = work.kernel.cuda
            if not isinstance(source, CudaSource) or source.code in problems:
                continue
            try:
                compiled = compiler.kernel(source, work.beside)
                compiled.arguments(work, [])
                compiled.constant_values(source, [])
                grid_of(source, work, _LARGEST_BLOCK)
                used.add(compiled.compiled.compiler)
            except ProgramError as error:
                problems[source.code] = f"{statement}: {error}"
    if problems:
        raise ProgramError("\n".join(problems.values()))
    tools = " and ".join(sorted(used))
    return f"CUDA source: compiles with {tools} for sm_{_ARCHITECTURE}, with parameters as written."

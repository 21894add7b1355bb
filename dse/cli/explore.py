"""The commands that take a program."""

import sys
from collections.abc import Callable
from dataclasses import fields
from inspect import Parameter, signature
from typing import Annotated, Any, TypeVar

import typer
from typer import Argument, Option

from dse.cli.output import show
from dse.cluster.launcher_env import launched_rank
from dse.errors import STOPPED
from dse.exploration.flags import Flag
from dse.exploration.options import Options
from dse.inputs.parsing import parse_settings

_Command = TypeVar("_Command", bound=Callable[..., None])
_PROGRAM_HELP = "A bundled program, such as spmv, or file.py:function."
_Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="An argument of the program's function."),
]


def _with_flags(*names: str) -> Callable[[_Command], _Command]:
    """Show Typer these fields of `Options`, or all of them, in place of `**flags`."""

    def decorate(command: _Command) -> _Command:
        parameters = [*signature(command).parameters.values()][:-1]
        for each in fields(Options):
            if (flag := each.metadata.get(Flag)) and (not names or each.name in names):
                option = Option(*flag.names, metavar=flag.metavar, help=flag.help)
                kind = Annotated[str | None, option]
                parameters.append(
                    Parameter(
                        each.name, Parameter.KEYWORD_ONLY, default=each.default, annotation=kind
                    )
                )
                command.__annotations__[each.name] = kind
        command.__signature__ = signature(command).replace(parameters=parameters)  # type: ignore[attr-defined]
        return command

    return decorate


@_with_flags()
def explore(
    program: Annotated[str | None, Argument(metavar="PROGRAM", help=_PROGRAM_HELP)] = None,
    settings: _Settings = None,
    **flags: Any,
) -> None:
    """Time schedules of a program, and print edits that speed it up, and design rules."""
    from dse.exploration.start import explore_here, needs_launch

    options = Options(program, parse_settings(settings or []), **flags).checked()
    if needs_launch(options):
        from dse.exploration.supervisor import supervise

        raise typer.Exit(supervise(options)[0])
    if options.backend in ("sim", "replay") and launched_rank() != 0:
        return  # These need one process, however many were launched.
    outcome = explore_here(options, owns_process=True)
    if launched_rank() == 0:
        show(outcome.report)
        ending = f"dse: the run is in {outcome.folder}"
        if outcome.stopped:
            ending += f". It stopped early, since {outcome.stopped}. The same command resumes it."
        print(ending, file=sys.stderr, flush=True)
    raise typer.Exit(STOPPED if outcome.stopped else 0)


@_with_flags("streams", "staging")
def space(
    program: Annotated[str, Argument(metavar="PROGRAM", help=_PROGRAM_HELP)],
    ranks: Annotated[
        int, Option("-n", "--ranks", metavar="RANKS", help="Ranks to build for; none is started.")
    ] = 2,
    settings: _Settings = None,
    **flags: Any,
) -> None:
    """List a program's ops and edges, count its schedules, and compile its CUDA."""
    from dse.execute.arity import argument_mismatches
    from dse.execute.cuda_source.preview import preview
    from dse.exploration.baselines import baselines
    from dse.exploration.building import build_without_mpi
    from dse.space.describe import describe
    from dse.space.generated import GeneratedSpace

    options = Options(program, parse_settings(settings or []), ranks=ranks, **flags).checked()
    plan = build_without_mpi(options, ranks).plan
    schedules = GeneratedSpace(plan.structure, options.streams_for(plan.structure))
    baselines(plan, schedules)  # Refuses what a run would.
    for warning in (*plan.warnings, *argument_mismatches(plan)):
        print(f"warning: {warning}", file=sys.stderr)
    show(describe(schedules))
    if compiled := preview(plan):
        show(compiled)

"""The commands that take a program."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, TypeVar

import typer
from typer import Argument, Option

from dse.cli.output import show
from dse.errors import STOPPED, InputError

_T = TypeVar("_T")
_PROGRAM_HELP = "spmv, halo, cg, pipeline, or file.py:function."
_Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="An argument of the program's function."),
]
_Streams = Annotated[int | None, Option(metavar="K", help="Streams to use at most. [default: 2]")]
_Staging = Annotated[
    str,
    Option(metavar="NAME", help="Messages via host memory: auto, none, collectives or all."),
]


def explore(
    program: Annotated[str | None, Argument(metavar="[PROGRAM]", help=_PROGRAM_HELP)] = None,
    ranks: Annotated[
        int | None,
        Option("-n", "--ranks", metavar="RANKS", help="Start mpirun with this many ranks."),
    ] = None,
    settings: _Settings = None,
    backend: Annotated[str, Option(metavar="NAME", help="auto, cuda, cpu or sim.")] = "auto",
    streams: _Streams = None,
    strategy: Annotated[
        str,
        Option(
            metavar="NAME",
            help="guided, mcts-coverage, mcts-fastest, bayes, genetic, nelder-mead, random or "
            "exhaustive.",
        ),
    ] = "guided",
    goal: Annotated[str, Option(metavar="NAME", help="rules or fastest.")] = "rules",
    budget: Annotated[
        str | None,
        Option(
            metavar="N", help="Schedules to time. [default: 150, or until the answer is stable]"
        ),
    ] = None,
    time_limit: Annotated[
        str | None, Option(metavar="T", help="Stop after 90, 15m or 01:30:00.")
    ] = None,
    hang_timeout: Annotated[
        str | None, Option(metavar="T", help="End a schedule that is stuck so long. [default: 2m]")
    ] = None,
    replay: Annotated[
        Path | None, Option(metavar="SOURCE", help="Search a run folder or Tenzing table.")
    ] = None,
    platform: Annotated[
        Path | None, Option(metavar="FILE|RUN", help="The machine that sim simulates.")
    ] = None,
    staging: _Staging = "auto",
    executor: Annotated[
        str | None,
        Option(metavar="NAME", help="What issues the steps: native or python. [default: native]"),
    ] = None,
    groups: Annotated[int, Option(metavar="G", help="Time G schedules at once.")] = 1,
    seed: Annotated[int, Option(metavar="S", help="Seed of the search.")] = 0,
    out: Annotated[
        Path | None, Option(metavar="RUN", help="The run folder; one that exists is resumed.")
    ] = None,
    progress: Annotated[str, Option(metavar="NAME", help="auto, bar, lines or none.")] = "auto",
) -> None:
    """Time schedules of a program, and print the rules that tell fast from slow."""
    from dse.cluster.launcher_env import launched_rank
    from dse.exploration.options import Options
    from dse.exploration.start import explore_here, needs_launch
    from dse.inputs.parsing import parse_count, parse_duration, parse_settings

    options = Options(
        program=program,
        settings=parse_settings(settings or []),
        replay=replay,
        ranks=ranks,
        backend=backend,
        staging=staging,
        executor=executor,
        streams=streams,
        strategy=strategy,
        goal=goal,  # type: ignore[arg-type]
        budget=_parsed("--budget", parse_count, budget),
        time_limit=_parsed("--time-limit", parse_duration, time_limit),
        hang_timeout=_parsed("--hang-timeout", parse_duration, hang_timeout),
        platform=platform,
        groups=groups,
        seed=seed,
        out=out,
        progress=progress,
    ).checked()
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


def space(
    program: Annotated[str, Argument(metavar="PROGRAM", help=_PROGRAM_HELP)],
    ranks: Annotated[
        int, Option("-n", "--ranks", metavar="RANKS", help="Ranks to build for; none is started.")
    ] = 2,
    settings: _Settings = None,
    streams: _Streams = None,
    staging: _Staging = "none",
) -> None:
    """List a program's ops and edges, and count its schedules."""
    from dse.exploration.building import build_without_mpi
    from dse.exploration.options import Options
    from dse.inputs.parsing import parse_settings
    from dse.space.describe import describe
    from dse.space.generated import GeneratedSpace

    options = Options(program, parse_settings(settings or []), staging=staging, streams=streams)
    structure = build_without_mpi(options.checked(), ranks).plan.structure
    show(describe(GeneratedSpace(structure, options.streams_for(structure))))


def _parsed(flag: str, parse: Callable[[str], _T], text: str | None) -> _T | None:
    try:
        return None if text is None else parse(text)
    except InputError as error:
        raise InputError(f"{flag}: {error}") from None

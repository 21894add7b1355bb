"""Run an exploration under an mpirun of our own, and launch it again after a hang or crash."""

import inspect
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from dse.cluster.launch import Launcher
from dse.core.journal import Crash, End, Interrupt, Part
from dse.errors import STOPPED, DseError, InputError
from dse.exploration.options import Options
from dse.exploration.progress import Display, wants_bar
from dse.records.reader import Contents, read_folder

MAX_RELAUNCHES = 12


def supervise(options: Options, quiet: bool = False) -> tuple[int, Path]:
    """The exit status and the run folder. The job prints its own report and errors."""
    assert options.ranks is not None
    folder = options.folder(options.ranks // options.groups)
    # The ranks write to a pipe, so they cannot tell that a person is watching.
    progress = "bar" if wants_bar(options.progress) else options.progress
    job = replace(options, out=folder, progress=progress)
    launcher, began = Launcher(options.ranks), time.monotonic()
    parts = _parts(_contents(folder))
    for relaunch in range(MAX_RELAUNCHES + 1):
        status = launcher.run(list(_arguments(job)), quiet)
        contents, earlier = _contents(folder), parts
        parts = _parts(contents)
        started = contents is not None and parts > earlier
        if status in (0, InputError.status):
            return status, folder
        if launcher.signalled_at is not None:
            return STOPPED, folder
        if contents is None or not started or not _died(contents, parts - 1, status):
            return (STOPPED if status == STOPPED else 1), folder
        if options.time_limit is not None:
            job = replace(job, time_limit=max(0.001, began + options.time_limit - time.monotonic()))
        if relaunch < MAX_RELAUNCHES:
            Display(progress).say(
                f"the job {'hung' if status == STOPPED else 'crashed'}; launching it again "
                f"({relaunch + 1} of at most {MAX_RELAUNCHES})"
            )
    raise DseError(
        f"Giving up: the job hung or crashed {MAX_RELAUNCHES + 1} times.{_last_cause(contents)}\n"
        f"`dse report {folder}` shows what was measured, and the same command goes on from here."
    )


def _contents(folder: Path) -> Contents | None:
    try:
        return read_folder(folder)
    except InputError:
        return None  # The job says what is wrong with it.


def _parts(contents: Contents | None) -> int:
    return len(contents.record.lines(Part)) if contents else 0


def _died(contents: Contents, part: int, status: int) -> bool:
    """Whether that part of the run ended in a hang or crash, and not by being told to."""
    if any(end.part == part for end in contents.record.lines(End)):
        return False
    interrupts = [line for line in contents.record.lines(Interrupt) if line.part == part]
    # With a full disk, nothing says why the job stopped.
    return all(line.hang for line in interrupts) and (status != STOPPED or bool(interrupts))


def _last_cause(contents: Contents | None) -> str:
    if contents is None:
        return ""
    causes = [
        (t.part, t.message) for t in contents.record.trials if t.status in ("failed", "timeout")
    ]
    causes += [(crash.part, crash.message) for crash in contents.record.lines(Crash)]
    return f" The last known cause: {max(causes)[1]}" if causes else ""


def _arguments(options: Options) -> Iterator[str]:
    yield "explore"
    for name, value in options.settings.items():
        if not (value is None or isinstance(value, str | int | float | Path)):
            raise InputError(
                f"With ranks=, settings pass through a command line, so {name} must be a number, "
                f"text or path. To pass a {type(value).__name__}, start the script with mpirun."
            )
        yield f"--set={name}={value}"
    for name, flag, value in options.given():
        if name != "ranks":
            text = f"{value:.4f}" if isinstance(value, float) else value
            yield f"{flag.names[-1]}={text}"
    yield from ("--", _program_argument(options))


def _program_argument(options: Options) -> str:
    function = options.program
    if not callable(function):
        return options.program_name
    file = inspect.getsourcefile(function) if inspect.isfunction(function) else None
    if file is None or not Path(file).is_file() or function.__qualname__ != function.__name__:
        raise InputError(
            f"With ranks=, new processes must be able to load {options.program_name}. Define it at "
            f"the top level of a .py file, or explore it with backend='sim'."
        )
    return f"{file}:{function.__name__}"

"""Run an exploration under an mpirun of our own, and launch it again after a hang or crash."""

import inspect
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from dse.cluster.launch import launch
from dse.core.journal import Crash, Interrupt, Part
from dse.core.record import Record
from dse.errors import STOPPED, DseError, InputError
from dse.exploration.faults.recovery import ended_in_order
from dse.exploration.options import Options
from dse.exploration.progress import Display, wants_bar
from dse.records.reader import read_folder

MAX_RELAUNCHES = 12


def supervise(options: Options, quiet: bool = False) -> tuple[int, Path]:
    """The exit status and the run folder. The job prints its own report and errors."""
    assert options.ranks is not None
    folder = options.folder(options.ranks // options.groups)
    # The ranks write to a pipe, so they cannot tell that a person is watching.
    progress = "bar" if wants_bar(options.progress) else options.progress
    job = replace(options, ranks=None, out=folder, progress=progress)
    record, began, launches = _stored(folder), time.monotonic(), 0
    while True:
        part = len(record.lines(Part)) if record else 0
        status, signalled = launch(options.ranks, list(_arguments(job)), quiet)
        launches += 1
        if status in (0, InputError.status):
            return status, folder
        if signalled:
            return STOPPED, folder
        record = _stored(folder)
        if record is None or not _died(record, part, status):
            return (STOPPED if status == STOPPED else 1), folder
        if launches > MAX_RELAUNCHES:
            raise DseError(
                f"Giving up: the job hung or crashed {launches} times.{_last_cause(record)}\n"
                f"`dse report {folder}` shows what was measured, and the same command resumes."
            )
        if options.time_limit is not None:
            job = replace(job, time_limit=max(0.001, began + options.time_limit - time.monotonic()))
        Display("lines").say(
            f"the job {'hung' if status == STOPPED else 'crashed'}; launching it again "
            f"({launches} of at most {MAX_RELAUNCHES})"
        )


def _last_cause(record: Record) -> str:
    causes = [(t.part, t.message) for t in record.trials if t.status in ("failed", "timeout")]
    causes += [(crash.part, crash.message) for crash in record.lines(Crash)]
    return f" The last known cause: {max(causes)[1]}" if causes else ""


def _stored(folder: Path) -> Record | None:
    try:
        return read_folder(folder).record
    except InputError:
        return None  # The job says what is wrong with it.


def _died(record: Record, part: int, status: int) -> bool:
    """Whether that launch began, and then ended in a hang or crash."""
    if part >= len(record.lines(Part)) or part in ended_in_order(record):
        return False
    # With a full disk, nothing says why the job stopped.
    return status != STOPPED or any(line.part == part for line in record.lines(Interrupt))


def _arguments(options: Options) -> Iterator[str]:
    yield "explore"
    for name, value in options.settings.items():
        if not (value is None or isinstance(value, str | int | float | Path)):
            raise InputError(
                f"With ranks=, settings pass through a command line, so {name} must be a number, "
                f"text or path. To pass a {type(value).__name__}, start the script with mpirun."
            )
        yield f"--set={name}={value}"
    yield from (f"{flag.names[-1]}={text}" for _, flag, text in options.given())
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

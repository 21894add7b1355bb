"""Exploring and opening runs from Python."""

from collections.abc import Mapping
from functools import cached_property
from inspect import signature
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dse.cluster.launcher_env import launched_size
from dse.core.drift import corrected_trials
from dse.core.record import Record
from dse.core.schedule import Schedule
from dse.errors import STOPPED, DseError, InputError
from dse.exploration.options import Options
from dse.exploration.start import explore_here, needs_launch
from dse.exploration.supervisor import supervise
from dse.features import Wording, embed
from dse.files import PathLike
from dse.findings import health
from dse.findings.finalists import best_trial
from dse.findings.findings import analyse
from dse.program.loader import ProgramFunction, is_loading
from dse.records.source import open_source
from dse.report import render


class Rule(NamedTuple):
    class_name: str
    conditions: tuple[str, ...]
    seconds: float
    support: int  # Measured schedules that fall under it.


class Features(NamedTuple):
    """One row for each trial with a time."""

    names: tuple[str, ...]
    matrix: NDArray[np.bool_]
    seconds: NDArray[np.float64]


class Run:
    """A run or a recorded table, as it stood when opened. Get one from `explore` or `load`."""

    def __init__(self, record: Record, path: Path) -> None:
        self._record = record
        self.path = path

    @property
    def provenance(self) -> str:
        """Whether the times were measured, recorded or simulated, and on which backend."""
        return self._record.header.provenance

    @property
    def finished(self) -> bool:
        """False if the run is still going, died or was stopped early."""
        return health.progress(self._record).state in ("table", "finished")

    @cached_property
    def rules(self) -> tuple[Rule, ...]:
        """Fastest first. Empty when nothing stands out from noise."""
        return tuple(
            Rule(rule.class_name, rule.lines, rule.seconds, rule.support)
            for rule in analyse(self._record, validate=False).book.rules
        )

    @cached_property
    def best(self) -> Schedule | None:
        index = best_trial(self._record)
        return None if index is None else self._record.trials[index].schedule

    @cached_property
    def features(self) -> Features:
        timed = [trial for trial in corrected_trials(self._record) if trial.seconds]
        structure = self._record.header.structure
        embedding = embed(structure, [trial.schedule for trial in timed])
        wording = Wording(structure)
        names = tuple(wording.text(key, True) for key in embedding.keys)
        return Features(names, embedding.matrix, np.array([trial.seconds for trial in timed]))

    @cached_property
    def trials(self) -> list[dict[str, Any]]:
        """One row for each trial, ready for `pandas.DataFrame`. `seconds` has drift removed."""
        return [
            {
                "trial": index,
                "status": raw.status,
                "seconds": trial.seconds,
                "raw_seconds": raw.seconds,
                "purpose": raw.purpose,
                "group": raw.group,
                "message": raw.message,
                "schedule": raw.schedule,
            }
            for index, (raw, trial) in enumerate(
                zip(self._record.trials, corrected_trials(self._record), strict=True)
            )
        ]

    def report(self, format: str = "text", method: str = "default", full: bool = False) -> str:
        """What `dse report` prints."""
        return render(self._record, format, method, full)

    def __repr__(self) -> str:
        name, count = self._record.header.structure.name, len(self._record.trials)
        return f"<run of {name} in {self.path}: {count} trials, {self.provenance}>"


def load(source: PathLike) -> Run:
    """Open a run folder, a Tenzing table or a kernel's tuning. It needs no GPU and no MPI."""
    return Run(open_source(source), Path(source))


def explore(
    program: str | ProgramFunction | None = None,
    settings: Mapping[str, Any] | None = None,
    **flags: Any,
) -> Run:
    """`dse explore` as a function; each argument is the flag of that name, and `ranks` is -n.

    Under mpirun or srun, every rank must call it, and every rank gets the run.
    """
    options = Options(program, dict(settings or {}), **flags).checked()
    if is_loading():
        raise InputError(
            "dse.explore was called while its own file was being loaded as a program. "
            'Put the call under `if __name__ == "__main__":`.'
        )
    in_a_job = (launched_size() or 1) > 1
    if in_a_job and options.backend in ("sim", "replay"):
        raise InputError(f"The {options.backend} backend takes one process: run it without mpirun.")
    if not needs_launch(options):
        outcome = explore_here(options, owns_process=in_a_job)
        return Run(outcome.record, outcome.folder)
    status, folder = supervise(options, quiet=True)
    if status not in (0, STOPPED):
        failure = InputError if status == InputError.status else DseError
        raise failure(f"The job ended with status {status}. Its message is on stderr.")
    return load(folder)


# For help() and completion.
_OWN = list(signature(explore).parameters.values())[:2]
_FLAGS = list(signature(Options).parameters.values())[2:]
vars(explore)["__signature__"] = signature(explore).replace(parameters=_OWN + _FLAGS)

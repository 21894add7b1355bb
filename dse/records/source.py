"""Open a SOURCE: a run folder or a Tenzing table."""

import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from dse.core.record import Record
from dse.core.schedule import Schedule
from dse.errors import InputError
from dse.records.reader import HEADER, JOURNAL, read_folder


class Source(NamedTuple):
    record: Record
    rows: tuple[Schedule, ...]  # In the order stored, with a table's repeats.
    warnings: tuple[str, ...] = ()


def read_source(path: str | os.PathLike[str]) -> Source:
    path = Path(path).expanduser()
    if not path.exists():
        raise InputError(f"There is no run folder or table {str(path)!r}.")
    if path.is_dir() or path.name in (HEADER, JOURNAL):
        record = read_folder(path if path.is_dir() else path.parent).record
        return Source(record, tuple(trial.schedule for trial in record.trials))
    from dse.records.tenzing import read_table

    table = read_table(path)
    schedules = tuple(trial.schedule for trial in table.record.trials)
    record = replace(table.record, header=replace(table.record.header, candidates=schedules))
    return Source(record, table.rows, table.warnings)


def open_source(path: str | os.PathLike[str]) -> Record:
    return read_source(path).record

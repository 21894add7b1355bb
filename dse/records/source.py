"""Open a SOURCE: a run folder, a Tenzing table, a Kernel Tuner cache or a T4 file."""

import io

from dse.core.record import Record
from dse.errors import InputError
from dse.files import PathLike, expanded
from dse.inputs import files
from dse.records.reader import HEADER, JOURNAL, read_folder
from dse.records.table import Source
from dse.records.tenzing import parse_table
from dse.records.tuning import is_tuning, parse_tuning


def read_source(path: PathLike) -> Source:
    path = expanded(path)
    if not path.exists():
        raise InputError(f"There is no run folder or table {str(path)!r}.")
    if path.is_dir() or path.name in (HEADER, JOURNAL):
        record = read_folder(path if path.is_dir() else path.parent).record
        return Source(record, tuple(trial.schedule for trial in record.trials))
    with files.open_input(path) as file:
        content = io.BufferedReader(files.unpacked(file, path), files.MAX_LINE_BYTES)
        parse = parse_tuning if is_tuning(content.peek()) else parse_table
        return parse(content, path)


def open_source(path: PathLike) -> Record:
    return read_source(path).record

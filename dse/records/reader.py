"""Read a run folder, which may be unfinished or still being written."""

import json
import os
import zlib
from dataclasses import dataclass, field
from pathlib import Path

from dse.core.journal import Anew, Part, Roof, Traced
from dse.core.record import Header, Record
from dse.core.schedule import Schedule
from dse.core.trial import Attempt, Retime, Trial
from dse.errors import InputError
from dse.records import codec
from dse.records.suspects import withdraw_suspects

HEADER, JOURNAL = "run.json", "trials.jsonl"
_MALFORMED = (AttributeError, LookupError, RecursionError, TypeError, ValueError, zlib.error)


@dataclass
class Contents:
    """A journal's lines, with the starts that have since ended left out."""

    record: Record
    attempts: dict[Schedule, list[Attempt]] = field(default_factory=dict)
    outdated: list[Schedule] = field(default_factory=list)  # To be checked and timed anew.
    whole_bytes: int = 0  # How much of the file holds whole lines.

    def add(self, line: str | bytes) -> None:
        entry = codec.entry_from_json(json.loads(line))
        known = len(self.record.trials)
        if isinstance(entry, Retime | Traced | Roof) and not 0 <= entry.trial < known:
            raise ValueError(f"it times trial {entry.trial}, which is not there")
        if isinstance(entry, Trial):
            self.record.trials.append(entry)
            self.attempts.pop(entry.schedule, None)
        elif isinstance(entry, Retime):
            self.record.retimes.append(entry)
        elif isinstance(entry, Attempt):
            self.attempts.setdefault(entry.proposal.schedule, []).append(entry)
        elif isinstance(entry, Anew):
            record = self.record
            self.outdated[:0] = [trial.schedule for trial in record.trials if trial.seconds]
            record.trials, record.retimes, record.entries = [], [], [*record.lines(Part)]
            self.attempts.clear()
        elif entry is not None:
            self.record.entries.append(entry)


def read_header(folder: Path) -> Header:
    path = folder / HEADER
    try:
        data = json.loads(path.read_bytes())
        if data["format"] > codec.FORMAT:
            raise InputError(
                f"{folder} is a run of format {data['format']}, but this dse reads formats up to "
                f"{codec.FORMAT}. Upgrade dse to open it."
            )
        return codec.header_from_json(data)
    except InputError:
        raise
    except FileNotFoundError:
        if (folder / JOURNAL).exists():
            raise InputError(f"{folder} has a journal but no {HEADER}. {_rescue(folder)}") from None
        raise InputError(f"{folder} is not a run folder: it has no {HEADER}.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except _MALFORMED as error:
        raise InputError(f"{path} is damaged ({_cause(error)}). {_rescue(folder)}") from None


def stored_header(folder: Path) -> Header | None:
    """None if the folder holds no run yet."""
    # The methods of Path would raise without access.
    has_trials = os.path.isfile(folder / JOURNAL) and (folder / JOURNAL).stat().st_size  # noqa: PTH113
    return read_header(folder) if has_trials or os.path.exists(folder / HEADER) else None  # noqa: PTH110


def read_folder(folder: Path) -> Contents:
    """A last line that was cut off is passed over. Damage anywhere else is an error."""
    contents = Contents(Record(read_header(folder)))
    path = folder / JOURNAL
    try:
        lines = path.read_bytes().splitlines(keepends=True)
    except FileNotFoundError:
        return contents
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                contents.add(line)
        except _MALFORMED as error:
            torn = isinstance(error, json.JSONDecodeError | UnicodeDecodeError)
            if torn and not any(map(bytes.strip, lines[number:])):
                break
            raise InputError(
                f"{path}, line {number}, is damaged ({_cause(error)}). Restore the file, or "
                f"delete that line and those after it to keep the earlier trials."
            ) from None
        contents.whole_bytes += len(line)
    withdraw_suspects(contents.record)
    return contents


def _cause(error: Exception) -> str:
    return f"{error} is missing" if isinstance(error, KeyError) else str(error)


def _rescue(folder: Path) -> str:
    return (
        f"The trials are safe in {folder / JOURNAL}. To go on with them, restore {HEADER} from a "
        f"backup, or make it anew: run the first command with `--budget 1` and another --out, "
        f"and copy that folder's {HEADER} into {folder}."
    )

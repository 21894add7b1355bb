"""Read a run folder, which may be unfinished or still being written."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from dse.core.record import Header, Record
from dse.core.schedule import Schedule
from dse.core.trial import Proposal
from dse.errors import InputError
from dse.records import codec

HEADER, JOURNAL = "run.json", "trials.jsonl"
_MALFORMED = (AttributeError, LookupError, RecursionError, TypeError, ValueError)


class Attempt(NamedTuple):
    """A trial that was started and has no result."""

    proposal: Proposal
    group: int
    part: int


@dataclass
class Contents:
    """A journal's lines, with the starts that have since ended left out."""

    record: Record
    attempts: dict[Schedule, list[Attempt]] = field(default_factory=dict)
    whole_bytes: int = 0  # How much of the file holds whole lines.

    def add(self, entry: codec.Json) -> None:
        kind = entry["kind"]
        if kind == "trial":
            trial = codec.trial_from_json(entry)
            self.record.trials.append(trial)
            self.attempts.pop(trial.schedule, None)
        elif kind == "retime":
            retime = codec.retime_from_json(entry)
            if not 0 <= retime.trial < len(self.record.trials):
                raise ValueError(f"it re-times trial {retime.trial}, which is not there")
            self.record.retimes.append(retime)
        elif kind == "start" and "steps" in entry:
            proposal = Proposal(codec.schedule_from_json(entry), entry["purpose"], entry["notes"])
            attempt = Attempt(proposal, entry["group"], entry["part"])
            self.attempts.setdefault(proposal.schedule, []).append(attempt)
        else:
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
        raise InputError(f"{folder} is not a run folder: it has no {HEADER}.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except _MALFORMED as error:
        raise InputError(f"{path} is damaged ({_cause(error)}).") from None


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
                contents.add(json.loads(line))
        except _MALFORMED as error:
            torn = isinstance(error, json.JSONDecodeError | UnicodeDecodeError)
            if torn and not any(map(bytes.strip, lines[number:])):
                break
            raise InputError(
                f"{path}, line {number}, is damaged ({_cause(error)}). Restore the file, or "
                f"delete that line and those after it to keep the earlier trials."
            ) from None
        contents.whole_bytes += len(line)
    return contents


def _cause(error: Exception) -> str:
    return f"{error} is missing" if isinstance(error, KeyError) else str(error)

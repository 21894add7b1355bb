"""The report.json that a run wrote, which spares learning the rules again while it stands."""

import json
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zlib import crc32

from dse.core.record import Record
from dse.files import expanded

# Raise this when the same record would be reported otherwise, so that old reports are not shown.
_EDITION = 4


def basis(record: Record) -> int:
    """A checksum of the release, the program and the results."""
    trials = [(trial.status, trial.seconds) for trial in record.trials]
    retimes = [retime.seconds for retime in record.retimes]
    program = record.header.structure.op_names, record.header.provenance
    facts = _EDITION, version("cuda-mpi-dse"), program, trials, retimes, len(record.entries)
    return crc32(json.dumps(facts).encode())


def stored_report(record: Record, run: Path, method: str) -> dict[str, Any] | None:
    """None if there is none, or if it is out of date."""
    try:
        report: dict[str, Any] = json.loads((expanded(run) / "report.json").read_bytes())
        return report if (report["basis"], report["method"]) == (basis(record), method) else None
    except (OSError, ValueError, LookupError, TypeError):
        return None

"""Write one trial of a record as code or as a timeline. Needs neither a GPU nor MPI."""

from dse.core.record import Record
from dse.errors import match_name
from dse.export.cpp import cpp_source
from dse.export.pick import pick
from dse.export.python import python_source
from dse.export.trace import trace_json

__all__ = ["FORMATS", "export"]

_WRITERS = {"python": python_source, "cuda": cpp_source, "trace": trace_json}
FORMATS = tuple(_WRITERS)


def export(record: Record, format: str, trial: int | str | None = None) -> str:
    """The text of the file. `trial` is a number from 0, or a name; by default, "best"."""
    return _WRITERS[match_name("export format", format, FORMATS)](pick(record, trial))

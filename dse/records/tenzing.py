"""Read a table of timings that Tenzing recorded. `tenzing_rows` has the form of one line."""

import json
import re
from collections import Counter
from pathlib import Path

from dse.core.trial import Trial
from dse.errors import InputError
from dse.inputs.files import Stream, excerpt, line_error, whole_text
from dse.records.observed import observed_structure
from dse.records.table import Source, recording
from dse.records.tenzing_rows import CutOffError, is_stump, looks_like_row, parse_row

MAX_TABLE_BYTES = 256 << 20
MAX_OTHER_LINES = 200_000

_BLANK = re.compile(r'[\s|;,"\x00\x1a]*+')
_Rows = dict[int, Trial]  # By the number of their line.


def parse_table(content: Stream, path: Path) -> Source:
    """The table may have log lines above and below it."""
    rows, cut_line = _read_rows(content, path)
    if len(rows) > 1 and cut_line is None and _last_stops_early(rows):
        cut_line, _ = rows.popitem()
    _check_same_ops(rows, path)
    structure = observed_structure(path.name, {row.schedule for row in rows.values()})
    warning = f"{path}, line {cut_line}: the last row is cut off, so it was left out."
    origin = f"Tenzing table {path.name}"
    return recording(structure, origin, list(rows.values()), warning if cut_line else "")


def _read_rows(content: Stream, path: Path) -> tuple[_Rows, int | None]:
    """The whole rows, and the number of the last line if that is a cut-off row."""
    rows: _Rows = {}
    cut_line = None
    fault = None  # Harmless at the end of the table, but an error if another row follows.
    for number, line in enumerate(whole_text(content, path, MAX_TABLE_BYTES).split("\n"), 1):
        text = line.lstrip("\ufeff")  # Files that were joined with `cat` keep their marks.
        if number - len(rows) > MAX_OTHER_LINES:
            cause = f"a table may have at most {MAX_OTHER_LINES:,} lines that are not rows."
            raise line_error(path, number, cause)
        if looks_like_row(text) or (rows and not fault and is_stump(text)):
            if fault:
                raise fault
            if "\ufffd" in text:  # Names that differ could come out alike.
                raise line_error(path, number, "this row is not UTF-8. Save the file as UTF-8.")
            try:
                rows[number] = parse_row(text)
            except CutOffError as error:
                cut_line, fault = number, line_error(path, number, str(error))
            except InputError as error:
                raise line_error(path, number, str(error)) from None
        elif rows and not fault and not _BLANK.fullmatch(text) and not _is_preamble(text):
            cause = f"{excerpt(text)} is not a row, but it stands between rows."
            fault = line_error(path, number, cause)
    if not rows:
        raise fault or InputError(
            f"{path} holds no row of a Tenzing table "
            '(index|p1|p10|p50|p90|p99|stddev|{"name":...}|...), '
            "and is neither a Kernel Tuner cache nor a T4 file of results."
        )
    return rows, cut_line


def _is_preamble(text: str) -> bool:
    """Tenzing's JSON lines stand between rows where the output of two runs was joined."""
    try:
        return isinstance(json.loads(text), dict)
    except (ValueError, RecursionError):
        return False


def _last_stops_early(rows: _Rows) -> bool:
    """A row that was cut between two steps is well formed, and only lacks ops."""
    *others, last = (row.schedule.order for row in rows.values())
    ends_like_all = all(order[-1] == last[-1] for order in others)
    return not ends_like_all and all(set(last) < set(order) for order in others)


def _check_same_ops(rows: _Rows, path: Path) -> None:
    def ops_of(row: Trial) -> frozenset[str]:
        runs = (step for step in row.schedule.steps if step.op)
        return frozenset(f"{'host op' if s.stream is None else 'kernel'} {s.op!r}" for s in runs)

    [(usual, _)] = Counter(map(ops_of, rows.values())).most_common(1)
    for line, row in rows.items():
        if (ops := ops_of(row)) != usual:
            odd = {"lacks": usual - ops, "has": ops - usual}
            faults = [f"{verb} {', '.join(sorted(names))}" for verb, names in odd.items() if names]
            cause = f"unlike the other rows, this one {' and '.join(faults)}."
            raise line_error(path, line, f"{cause} Every row must run the same ops.")

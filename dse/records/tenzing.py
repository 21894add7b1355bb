"""Read a table of timings that Tenzing recorded. `tenzing_rows` has the form of one line."""

import json
import math
import re
import statistics
from collections import Counter
from pathlib import Path

from dse.core.record import Header, Record
from dse.core.schedule import Schedule
from dse.core.trial import Trial
from dse.errors import InputError
from dse.files import PathLike
from dse.inputs import files
from dse.inputs.files import excerpt, line_error
from dse.records.observed import observed_structure
from dse.records.table import Source, fingerprint
from dse.records.tenzing_rows import CutOffError, Row, RowError, is_stump, looks_like_row, parse_row

MAX_TABLE_BYTES = 256 << 20
MAX_OTHER_LINES = 200_000

_BLANK = re.compile(r'[\s|;,"\x00\x1a]*+')
_P10_IN_DEVIATIONS = 1.2816  # How far a normal distribution's p10 lies below its median.


def parse_table(content: files.Stream, path: PathLike) -> Source:
    """The table may have log lines above and below it."""
    rows, cut_line = _read_rows(content, path)
    if len(rows) > 1 and cut_line is None and _last_stops_early(rows):
        cut_line = rows.pop().line
    _check_same_ops(rows, path)

    repeats: dict[Schedule, list[Row]] = {}
    for row in rows:
        repeats.setdefault(row.schedule, []).append(row)
    trials = [_merge(group) for group in repeats.values()]
    name = Path(path).name
    header = Header(
        structure=observed_structure(name, repeats),
        backend="replay",
        streams=max(1, *(schedule.stream_count for schedule in repeats)),
        program=name,
        fingerprint=fingerprint([trial.schedule.steps, trial.seconds] for trial in trials),
        environment={"origin": f"Tenzing table {name}"},
    )
    warning = f"{path}, line {cut_line}: the last row is cut off, so it was left out."
    return Source(
        Record(header, trials),
        tuple(row.schedule for row in rows),
        () if cut_line is None else (warning,),
    )


def _read_rows(content: files.Stream, path: PathLike) -> tuple[list[Row], int | None]:
    """The whole rows, and the number of the last line if that is a cut-off row."""
    rows: list[Row] = []
    cut_line = None
    fault = None  # Harmless at the end of the table, but an error if another row follows.
    for number, line in enumerate(files.whole_text(content, path, MAX_TABLE_BYTES).split("\n"), 1):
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
                rows.append(parse_row(text, number))
            except CutOffError as error:
                cut_line, fault = number, line_error(path, number, str(error))
            except RowError as error:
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


def _last_stops_early(rows: list[Row]) -> bool:
    """A row that was cut between two steps is well formed, and only lacks ops."""
    *others, last = (row.schedule.order for row in rows)
    ends_like_all = all(order[-1] == last[-1] for order in others)
    return not ends_like_all and all(set(last) < set(order) for order in others)


def _check_same_ops(rows: list[Row], path: PathLike) -> None:
    def ops_of(row: Row) -> frozenset[tuple[str, bool]]:
        return frozenset((op, on is not None) for _, op, on, _ in row.schedule.steps if op)

    def words(ops: frozenset[tuple[str, bool]]) -> str:
        return ", ".join(f"{'kernel' if on else 'host op'} {op!r}" for op, on in sorted(ops))

    [(usual, _)] = Counter(map(ops_of, rows)).most_common(1)
    for row in rows:
        if (ops := ops_of(row)) != usual:
            faults = [f"lacks {words(usual - ops)}"] if usual - ops else []
            faults += [f"has {words(ops - usual)}"] if ops - usual else []
            cause = f"unlike the other rows, this one {' and '.join(faults)}."
            raise line_error(path, row.line, f"{cause} Every row must run the same ops.")


def _merge(repeats: list[Row]) -> Trial:
    """The median time. A table does not say how many samples a row had, so the error is cautious:
    the spread of one sample, or the disagreement of the repeats if that is larger.
    """
    times = [row.p10 for row in repeats]
    gaps = [row.p50 - row.p10 for row in repeats if row.p10 < row.p50 < math.inf]
    error = statistics.median(gaps) / _P10_IN_DEVIATIONS if gaps else 0.0
    if len(times) > 1:
        error = max(error, statistics.stdev(times) / math.sqrt(len(times)))
    return Trial(repeats[0].schedule, seconds=statistics.median(times), error=error or None)

"""Keep users' names as text in generated code, and word the comments that both languages share."""

import math
import re
from collections.abc import Iterable

from dse.core.schedule import Value
from dse.core.structure import Op
from dse.export.pick import Picked


def quoted(text: object) -> str:
    """One line of ASCII that is a Python string, and is safe inside any line comment.

    It ends in a quote, so no backslash can join the next line to a C++ comment.
    """
    return '"' + _one_line(str(text)).replace('"', '\\"') + '"'


def cpp_literal(value: Value) -> str:
    if isinstance(value, tuple):
        return f"std::make_tuple({', '.join(map(cpp_literal, value))})"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and not math.isfinite(value):
        which = "quiet_NaN" if math.isnan(value) else "infinity"
        sign = "-" if value < 0 else ""
        return f"{sign}std::numeric_limits<double>::{which}()"
    if isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**63):
        return repr(value)
    # An octal escape has at most three digits, so it cannot swallow the next character.
    raw = str(value).encode(errors="surrogatepass")
    escaped = re.sub(rb'[^ -~]|["\\?]', lambda found: b"\\%03o" % found[0][0], raw)
    return f'"{escaped.decode()}"'


def identifiers(wanted: Iterable[tuple[str, str]], keys: Iterable[str] = ()) -> dict[str, str]:
    """A distinct C++ identifier for each (prefix, name), by its key or else its name.

    The prefix keeps it off keywords.
    """
    given: dict[str, str] = {}
    taken, remaining = set(), iter(keys)
    for prefix, name in wanted:
        plain = candidate = "_".join([prefix, *re.findall("[A-Za-z0-9]+", name)])
        count = 1
        while candidate in taken or candidate == prefix:
            count += 1
            candidate = f"{plain}_{count}"
        taken.add(candidate)
        given[next(remaining, name)] = candidate
    return given


def heading(picked: Picked) -> list[str]:
    """Where the schedule came from, as lines for a comment."""
    header = picked.record.header
    lines = [
        f"Trial {picked.index} of the program {quoted(header.structure.name)}.",
        f"Time: {_one_line(picked.timing)}.",
    ]
    if picked.iterations > 1:
        lines.append(f"It is unrolled: each call of iteration() makes {picked.iterations}.")
    if header.program and header.program != header.structure.name:
        lines.append(f"Source: {quoted(header.program)}")
    if header.ranks:
        lines.append(f"Ranks: {_one_line(str(header.ranks))}.")
    for name, value in header.settings.items():
        shown = value if isinstance(value, int | float | None) else quoted(value)
        lines.append(f"Setting {quoted(name)}: {shown}")
    if header.structure.observed:
        lines.append("A table does not say which host ops are MPI calls, so all of them are hooks.")
    return lines


def describe(op: Op) -> str:
    """What the user has to supply for an op."""
    if op.value_for:
        return f"note the host's number, and pass that copy by value to {quoted(op.value_for)}"
    if op.staging:
        way = "to" if "to_host_" in op.name else "from"
        return f"copy {way} the pinned buffer that MPI uses"
    kind: str = "host op" if op.kind == "host" else op.kind
    if op.transfer:
        kind = op.transfer_kind.noun if op.transfer_kind.family == "message" else op.transfer
    if op.piece_of and op.rows:
        kind += f" on rank 0's rows {op.rows[0]}:{op.rows[1]} (all ranks cut as many from each end)"
    return _one_line(kind) + (f", from {quoted(op.source)}" if op.source else "")


def _one_line(text: str) -> str:
    return text.encode("unicode_escape").decode()

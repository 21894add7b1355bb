"""What both languages share: the templates, their comments, and users' names kept as text."""

import hashlib
import math
import re
from collections.abc import Iterable, Iterator

import jinja2

from dse.core.schedule import Value
from dse.core.structure import Op
from dse.export.pick import Picked


def filled(template: str, picked: Picked, **values: object) -> str:
    loader = jinja2.PackageLoader("dse.export")
    templates = jinja2.Environment(
        loader=loader,
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters.update(quoted=quoted, describe=_describe, guarded=_guarded)
    return templates.get_template(template).render(values, picked=picked, heading=_heading(picked))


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


def _heading(picked: Picked) -> Iterator[str]:
    """Where the schedule came from, as lines for a comment."""
    header = picked.record.header
    yield f"Trial {picked.index} of the program {quoted(header.structure.name)}."
    yield f"Time: {_one_line(picked.timing)}."
    if picked.iterations > 1:
        yield f"It is unrolled: each call of iteration() makes {picked.iterations}."
    if header.program and header.program != header.structure.name:
        yield f"Source: {quoted(header.program)}"
    if header.ranks:
        yield f"Ranks: {_one_line(str(header.ranks))}."
    for name, value in header.settings.items():
        shown = value if isinstance(value, int | float | None) else quoted(value)
        yield f"Setting {quoted(name)}: {shown}"
    if header.structure.observed:
        yield "A table does not say which host ops are MPI calls, so all of them are hooks."


def _describe(op: Op) -> str:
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


def _guarded(code: str) -> str:
    # By content, so that another schedule of the same name is an error, and is not passed over.
    guard = f"DSE_SCHEDULE_{hashlib.sha256(code.encode()).hexdigest()[:12].upper()}"
    return f"#ifndef {guard}\n#define {guard}\n{code}#endif  // {guard}\n"


def _one_line(text: str) -> str:
    return text.encode("unicode_escape").decode()

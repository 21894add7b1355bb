"""Take down a plan's wiring: one rank's terms, and then all ranks' side by side."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from dse.core.wiring import Terms, Wiring
from dse.program.access import ByValue
from dse.program.buffers import Buffer, has_gaps, whole
from dse.program.foreign.calls import CCall
from dse.program.foreign.types import CParameter
from dse.program.foreign.values import is_pointer, pointer_value
from dse.program.layout import axes_of, blocks_of, first_cell
from dse.program.parameters import mapped
from dse.program.planning.plan import Plan
from dse.program.post import Post, Stretch
from dse.program.ranks.wiring_calls import Member, signature, written_out
from dse.program.statements import Copy, HostCall, Launch, Statement, Sync, Wait, written_by

_Row = dict[str, Any]


class RankWiring(NamedTuple):
    buffers: dict[str, _Row]
    ops: list[_Row]


def wiring_of(plan: Plan) -> RankWiring:
    notes = _Notes(plan)
    ops = [row for statement in plan.statements for row in notes.rows(statement)]
    for row, op in zip(ops, plan.structure.ops, strict=True):
        row["work"] = [op.flops, op.bytes, op.touched]  # For sim, which prices each rank's own.
    return RankWiring(notes.buffers(), ops)


def merged(ranks: Sequence[RankWiring]) -> Wiring:
    keys = dict.fromkeys(key for rank in ranks for key in rank.buffers)
    return Wiring(
        {key: _columns([rank.buffers.get(key, {}) for rank in ranks]) for key in keys},
        [_columns(rows) for rows in zip(*(rank.ops for rank in ranks), strict=True)],
    )


def _columns(rows: Sequence[Mapping[str, Any]]) -> Terms:
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: [row.get(name) for row in rows] for name in names}
    return {n: each[:1] if len(set(map(repr, each))) == 1 else each for n, each in columns.items()}


class _Notes:
    def __init__(self, plan: Plan) -> None:
        self._names = {each.buffer: each.buffer.name for each in plan.draft.buffers}
        self._declared = set(self._names)
        self._written = written_by(plan.statements)
        self._unstaged = {each.op: each.action for each in plan.draft.statements}
        self._states: dict[object, tuple[str, _Row]] = {}
        self._used: set[Buffer] = set()
        for statement in plan.statements:
            if statement.op.staging and not statement.op.on_stream:
                self._names[statement.writes[0]] = statement.op.name
            if isinstance(statement.action, Post):
                for side, buffer in statement.action.buffers.items():
                    self._names.setdefault(whole(buffer), f"{statement.op.name} {side}")

    def rows(self, statement: Statement) -> Iterator[_Row]:
        """One for each of the statement's rival ops."""
        match statement.action:
            case Launch(kernels, arguments):
                for kernel in kernels.values():
                    yield self._call(statement, kernel.cuda or kernel.cpu, arguments)
            case HostCall(function, arguments):
                yield self._call(statement, function, arguments)
            case Copy() as copy:
                yield self._copy(copy)
            case Post() as post if post.kind.family == "collective":
                yield self._collective(post)
            case Post() as post:
                yield self._runs(post, self._unstaged[statement.op])
            case Wait() | Sync():
                yield {}

    def buffers(self) -> dict[str, _Row]:
        """Those that the rows name. Rival alternatives may each declare one of a name."""
        found: dict[str, _Row] = {}
        for buffer in filter(self._used.__contains__, self._names):
            known = found.get(key := self._key(buffer), {})
            found[key] = {
                "name": self._names[buffer],
                "type": _type(buffer),
                "size": max(buffer.size, known.get("size", 0)),
                "host": buffer.host,
                "written": buffer in self._written or known.get("written", False),
                "role": "buffer" if buffer in self._declared else "staged",
            }
        return found | dict(self._states.values())

    def _key(self, buffer: Buffer) -> str:
        return f"{self._names[buffer]} ({_type(buffer)})"

    def _at(self, term: str, buffer: Buffer, start: int = 0) -> _Row:
        root = whole(buffer)
        if not root.size and root not in self._declared:
            return {}
        self._used.add(root)
        return {term: self._key(root), f"{term}_start": first_cell(buffer) + start}

    def _copy(self, copy: Copy) -> _Row:
        row = self._at("source", copy.source) | self._at("target", copy.target)
        if copy.is_plain:
            return row | {"bytes": copy.nbytes}
        return row | {"bytes": 0, "blocks": _listed(blocks_of(copy.source, copy.target, copy.runs))}

    def _call(self, statement: Statement, call: Any, arguments: Sequence[Any]) -> _Row:
        if not isinstance(call, CCall):
            return {}
        row = signature(declared := call.function.declared)
        for place, (parameter, value) in enumerate(call.matched(arguments)):
            if isinstance(value, Buffer):
                row |= self._at(str(place), value)
            elif isinstance(value, ByValue):
                row |= self._at(str(place), value.buffer) | {f"{place}_by_value": True}
            elif value is not None and (terms := self._written_out(place, parameter, value)):
                row |= terms
            elif value is not None:
                # State that is not behind a pointer is held in the type of its first parameter.
                function = declared.name if parameter.type.to is None else ""
                state = {"name": parameter.name, "role": "argument", "size": int(not function)}
                state |= {"function": function, "place": place}
                same = pointer_value(value) if is_pointer(value) else id(value), function
                key = f"{parameter.text} (parameter {place + 1}, as for {statement.op.name})"
                taken = sum(other.startswith(key) for other, _ in self._states.values())
                row[str(place)] = self._states.setdefault(same, (key + "'" * taken, state))[0]
        return row

    def _written_out(self, place: int, parameter: CParameter, value: Any) -> _Row:
        """Nothing if the value is state."""
        members: dict[str, Buffer] = {}

        def noted(each: Any) -> Any:
            if not isinstance(each, Buffer):
                return each
            term = f"{place}.{len(members)}"
            members[term] = each
            return Member(term)

        text = written_out(parameter, mapped(value, noted))
        if text is None:
            return {}
        row: _Row = {f"{place}_value": text}
        for term, buffer in members.items():
            row |= self._at(term, buffer)
        return row

    def _runs(self, post: Post, unstaged: Any) -> _Row:
        row: _Row = {"runs": _listed(post.runs)}
        if has_gaps(post.local):  # It is one item of a type of its own.
            row["runs"] = _listed(run._replace(length=1) for run in post.runs)
            row["axes"] = _listed(reversed(axes_of(post.local)))
        row |= {**self._at("buffer", post.local), "type": _type(post.local)}
        if window := post.window:
            row |= {**self._at("window", window), "window_bytes": window.nbytes}
            if window.initial is not None and window is not unstaged.window:
                row |= self._at("window_from", unstaged.window)
        return row

    def _collective(self, post: Post) -> _Row:
        row: _Row = {}
        for name, value in post.arguments().items():
            if isinstance(value, Stretch):
                row |= self._at(name, value.buffer, value.start)
            elif isinstance(value, list):
                row[name] = " ".join(map(str, value))
            elif value is not None:
                row[name] = _type(value) if name == "type" else value
        if post.comm is not None:
            row |= {"color": next(iter(post.members), None), "key": post.rank}
        return row


def _listed(rows: Iterable[Iterable[int]]) -> str:
    return ", ".join(" ".join(map(str, row)) for row in rows)


def _type(buffer: Buffer) -> str:
    """As NumPy reads it. A structured type is just its bytes."""
    return buffer.dtype.name if buffer.dtype.fields is None else f"V{buffer.dtype.itemsize}"

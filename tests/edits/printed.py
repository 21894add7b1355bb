"""Edits of every kind, as a report prints them, without a search to find them."""

import re
from dataclasses import replace

from dse.core.record import Header, Record
from dse.core.trial import Trial
from dse.findings.edits import Edit
from dse.findings.findings import analyse
from dse.findings.route import Route
from dse.report import advice
from dse.report.blocks import Document, section
from dse.report.text import as_text
from dse.space.base import draw
from dse.space.encoding import arrange
from dse.space.generated import GeneratedSpace
from dse.space.instructions import lower
from dse.space.placings import placings
from tests.edits.typist import Act, Typist, edits_in, effects


def findings_of(structure, chain, moved=(), **first):
    """Of a run whose edits lead through these schedules."""
    trials = [Trial(each, seconds=1e-3 / n, error=0.0) for n, each in enumerate(chain, 1)]
    trials[0] = replace(trials[0], **{"purpose": "written", **first})
    findings = analyse(Record(Header(structure, "sim", 3), trials))
    edits = tuple(
        Edit(text="an edit", trial=n, seconds=trial.seconds, ops=moved)
        for n, trial in enumerate(trials[1:], 1)
    )
    vars(findings)["route"] = Route(0, trials[0].seconds, False, edits)
    return findings


def printed(structure, chain, moved=(), **first):
    """As on a screen that has room for every diff."""
    blocks = advice.edits(findings_of(structure, chain, moved, **first), on_screen=len(chain))
    return as_text(Document("", section("What to change", blocks)))


def random_chain(structure, streams, rng):
    """The program as written, then one op moved, whole groups moved, and anything at all."""
    space = GeneratedSpace(structure, streams)
    written, anything = arrange(space), draw(space, rng)
    order = list(written.order)
    if order:
        order.insert(rng.randrange(len(order)), op := order.pop(rng.randrange(len(order))))
    nudged = arrange(space, None, order, {op: 1} if order and streams > 1 else {})
    ops = structure.active_ops(anything.choices)
    ranks = {op.group or op.name: rng.random() for op in ops}
    by_group = sorted(ops, key=lambda op: ranks[op.group or op.name])
    lanes = rng.randint(1, streams)
    dealt = {op.name: n % lanes for n, op in enumerate(by_group) if op.pin is None}
    grouped = arrange(space, anything.decisions, [op.name for op in by_group], dealt)
    chain = [written, nudged, next(placings(structure, grouped)), anything]
    return list(dict.fromkeys(chain))


def timed_acts(structure, schedule):
    """What the executors do for a schedule."""
    posts = {
        (op.message, op.transfer): op.name
        for op in structure.active_ops(schedule.choices)
        if op.kind == "post"
    }
    for kind, _, op, stream, event in lower(structure, schedule):
        if kind == "blocking":
            names = [op.name, posts[op.message, "recv"]] if op.blocking == "Sendrecv" else [op.name]
            yield from (Act(half, name) for half in ("start", "complete") for name in names)
        elif kind in ("launch", "copy", "host"):
            yield Act("run", op.name, None if kind == "host" else stream)
        elif kind in ("start", "complete"):
            yield Act(kind, op.name)
        elif kind in ("host_wait", "poll"):
            yield Act(kind, event=event)
        else:
            yield (
                Act("host_wait", stream=stream)
                if kind == "drain"
                else Act(kind, None, stream, event)
            )


def check_typed(typist: Typist, text, schedules):
    """Type each edit in. The code must then be the schedule that was timed for it."""
    structure = typist.structure
    told = ""
    for edit, schedule in zip(edits_in(text), schedules, strict=True):
        typist.type_in(edit)
        told += "\n".join([*edit.diff, edit.notes, ""])
        *typed, typed_end = effects(typist.acts())
        *timed, timed_end = effects(timed_acts(structure, schedule))
        assert typed == timed, text
        # A loop that needs no last wait is not told to add one.
        assert typed_end == timed_end or not re.search(r"End each|\+ .* the next step", told), text
        assert typist.decisions.items() <= schedule.decisions.items(), text
        raised = structure.urgent_streams(schedule)
        urgent = {act.op for act in typist.acts() if f"stream {act.stream}" in typist.urgent}
        assert urgent - {None} == {s.op for s in schedule.steps if s.op and s.stream in raised}
        yield typist

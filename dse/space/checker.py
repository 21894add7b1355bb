"""The happens-before checker that every schedule passes before it runs.

It shares no logic with the generator in `dse.space`: it replays the steps, and keeps the set of
ops that are certainly complete for the host, for each stream and for each event.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from dse.core.schedule import Schedule
from dse.core.structure import Op, Structure


def violations(structure: Structure, schedule: Schedule) -> list[str]:
    """Why the schedule could race, hang or compute something else. Empty if it is safe."""
    ops = {op.name: op for op in structure.active_ops(schedule.choices)}
    if malformed := list(_wrong_decisions(structure, schedule)) or list(_wrong_ops(ops, schedule)):
        return malformed
    return [*_races(structure, ops, schedule), *_deadlocks(ops, schedule), *_pins(ops, schedule)]


def _wrong_decisions(structure: Structure, schedule: Schedule) -> Iterator[str]:
    made = schedule.decisions
    needed = structure.complete(made)
    for decision in structure.decisions:
        if decision.name in needed and decision.name not in made:
            yield f"{decision.name} has no value."
        elif decision.kind == "choice" and made.get(decision.name) not in (None, *decision.values):
            yield f"{decision.name} has no alternative {made[decision.name]!r}."
    if fault := structure.against(made):
        yield fault


def _wrong_ops(ops: dict[str, Op], schedule: Schedule) -> Iterator[str]:
    runs = Counter(schedule.order)
    for name in {**ops, **runs}:
        if name not in ops:
            yield f"{name} is not an op of this program."
        elif runs[name] != 1:
            yield f"{name} runs {runs[name]} times instead of once."
    for step in schedule.steps:
        if step.op in ops and ops[step.op].on_stream != (step.stream is not None):
            yield f"{step.op} {'needs a' if step.stream is None else 'cannot run on a'} stream."


def _races(structure: Structure, ops: dict[str, Op], schedule: Schedule) -> Iterator[str]:
    bit = {name: 1 << position for position, name in enumerate(ops)}
    edges_into = defaultdict(list)
    for edge in structure.active_edges(schedule.choices):
        edges_into[edge.after].append(edge)
    done: dict[int | None, int] = defaultdict(int)  # By stream; the host is None.
    events: dict[int | None, int] = {}
    launched = 0
    for step in schedule.steps:
        # Whatever the host has seen complete is complete for all that it issues afterwards.
        known = done[step.stream] | done[None]
        if step.op is not None:
            for edge in edges_into[step.op]:
                if not known & bit[edge.before]:
                    yield f"{step.op} may start before {edge.before} is complete ({edge.reason})."
            for other in ops[step.op].excludes:
                if launched & ~known & bit.get(other, 0):
                    yield f"{step.op} may run beside {other}, and both accumulate into one buffer."
            known |= bit[step.op]
            launched |= bit[step.op]
        elif step.kind == "record":
            events[step.event] = known
        elif step.event in events:
            known |= events[step.event]
        else:
            yield f"Event {step.event} is waited for before it is recorded."
        done[step.stream] = known
    # A table need not show how its last kernels were awaited.
    if not structure.observed:
        for name in ops:
            if not done[None] & bit[name]:
                yield f"The iteration may end before {name} is complete."


def _deadlocks(ops: dict[str, Op], schedule: Schedule) -> Iterator[str]:
    # All ranks run one order, so a post that comes later here also comes later on the peer.
    first_wait: dict[str | None, str] = {}
    for name in schedule.order:
        op = ops[name]
        if op.kind == "wait":
            first_wait.setdefault(op.message, name)
        elif op.kind == "post" and op.message in first_wait:
            yield f"{first_wait[op.message]} can block for ever, because {name} comes after it."


def _pins(ops: dict[str, Op], schedule: Schedule) -> Iterator[str]:
    placed = {
        (ops[s.op].pin, s.stream) for s in schedule.steps if s.op and ops[s.op].pin is not None
    }
    if not len(placed) == len({pin for pin, _ in placed}) == len({stream for _, stream in placed}):
        yield "Ops with equal pins must share a stream, and ops with different pins must not."

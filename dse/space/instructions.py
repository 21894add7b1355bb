"""The calls that a schedule makes, for the executors, the simulator, listings and exports."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

from dse.core.schedule import Schedule
from dse.core.structure import POLLING, Op, Structure
from dse.space.checker import violations

Kind = Literal[
    "launch",
    "copy",
    "host",
    "start",
    "complete",
    "blocking",
    "record",
    "stream_wait",
    "host_wait",
    "poll",
    "drain",
    "synchronize",
]
_KINDS: dict[str, Kind] = {
    "kernel": "launch",
    "copy": "copy",
    "host": "host",
    "post": "start",
    "sync": "synchronize",
}


class Instruction(NamedTuple):
    """One thing that the host does.

    launch, copy   give `op` to `stream`
    host           run `op`
    start          begin the transfer of `op`, which is a post
    complete       wait for the transfer that `op` began
    blocking       both at once, by MPI_{op.blocking}; a Sendrecv's `op` is its send
    record         mark with `event` all that `stream` has been given
    stream_wait    hold `stream` until `event`
    host_wait      hold the host until `event`
    poll           the same, calling MPI meanwhile so that transfers advance
    drain          hold the host until `stream` is idle
    synchronize    hold the host until the device is idle; `op` is the program's own sync
    """

    kind: Kind
    step: int  # Index into the schedule's steps.
    op: Op | None = None
    stream: int = 0
    event: int = 0

    @property
    def name(self) -> str:
        return "" if self.op is None else self.op.name

    @property
    def occupies_stream(self) -> bool:
        return self.kind in ("launch", "copy", "stream_wait")

    @property
    def is_transfer(self) -> bool:
        return self.kind in ("start", "complete", "blocking")


def lower(structure: Structure, schedule: Schedule) -> tuple[Instruction, ...]:
    """The calls of a safe schedule, then a drain for each stream that it leaves busy."""
    instructions = step_by_step(structure, schedule)
    if groups := structure.blocking_groups(schedule.choices):
        instructions = _with_blocking_calls(instructions, schedule, groups)
    if (POLLING, "on") in schedule.parameters:
        instructions = list(_with_polling(instructions))
    if structure.sync_decisions:
        instructions = _without_covered_waits(instructions)
    last = {each.stream: each.kind for each in instructions if each.occupies_stream}
    # A table need not show how its last kernels were awaited. Only a hand-made schedule can end
    # a stream on a wait, which would spill into the next iteration.
    unawaited = structure.observed and violations(replace(structure, observed=False), schedule)
    busy = [stream for stream in sorted(last) if unawaited or last[stream] == "stream_wait"]
    end = len(schedule.steps) - 1
    return (*instructions, *(Instruction("drain", end, None, stream) for stream in busy))


def step_by_step(structure: Structure, schedule: Schedule) -> list[Instruction]:
    """One instruction for each step, with no call blocking, polled or left out."""
    ops = {op.name: op for op in structure.active_ops(schedule.choices)}
    posts = {(op.message, op.transfer): op for op in ops.values() if op.kind == "post"}
    instructions = []
    for index, (kind, name, stream, event) in enumerate(schedule.steps):
        if kind != "run":
            instructions.append(Instruction(kind, index, None, stream or 0, event or 0))
            continue
        op = ops[name or ""]
        if op.kind == "wait":
            instructions.append(Instruction("complete", index, posts[op.message, op.transfer]))
        else:
            instructions.append(Instruction(_KINDS[op.kind], index, op, stream or 0))
    return instructions


def _with_blocking_calls(
    instructions: list[Instruction], schedule: Schedule, groups: list[tuple[str, ...]]
) -> list[Instruction]:
    """A call stays blocking until another op comes between its posts and waits, or they swap."""
    runs = [each for each in instructions if each.op is not None]
    order = schedule.order
    replaced: dict[Instruction, list[Instruction]] = {}
    for group in groups:
        first = order.index(group[0])
        if order[first : first + len(group)] != group:
            continue
        members = runs[first : first + len(group)]
        calls = [each._replace(kind="blocking") for each in members if each.kind == "complete"]
        if calls[0].op is not None and calls[0].op.blocking == "Sendrecv":
            calls = [calls[0]._replace(step=calls[1].step)]
        # In the last member's place, so that any sync among the members comes before the call.
        replaced |= {each: [] for each in members[:-1]} | {members[-1]: calls}
    return [call for each in instructions for call in replaced.get(each, [each])]


def _with_polling(instructions: list[Instruction]) -> Iterator[Instruction]:
    in_flight = 0
    for each in instructions:
        if each.kind == "start":
            in_flight += 1
        elif each.kind == "complete":
            in_flight -= 1
        yield each._replace(kind="poll") if each.kind == "host_wait" and in_flight else each


def _without_covered_waits(instructions: list[Instruction]) -> list[Instruction]:
    """A device sync does the work of the host's waits just before it, and needs no event."""
    kept = []
    before_sync = False
    awaited = set()
    for each in reversed(instructions):
        if each.op is not None:
            before_sync = each.kind == "synchronize"
        if each.kind == "host_wait" and before_sync:
            continue
        if each.kind in ("host_wait", "stream_wait", "poll"):
            awaited.add(each.event)
        if each.kind != "record" or each.event in awaited:
            kept.append(each)
    return kept[::-1]

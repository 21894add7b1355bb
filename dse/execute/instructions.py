"""A schedule as a flat list of instructions, for the executors, the trace and exports."""

from dataclasses import replace
from typing import Literal, NamedTuple

from dse.core.schedule import Schedule
from dse.core.structure import Op, Structure
from dse.space.checker import violations

Kind = Literal[
    "launch", "copy", "host", "start", "complete", "record", "stream_wait", "host_wait", "drain"
]


class Instruction(NamedTuple):
    """One thing that the host does.

    launch, copy   give `op` to `stream`
    host           run `op`
    start          begin the transfer of `op`, which is a post
    complete       wait for the transfer that `op` began
    record         mark with `event` all that `stream` has been given
    stream_wait    hold `stream` until `event`
    host_wait      hold the host until `event`
    drain          hold the host until `stream` is idle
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


def lower(structure: Structure, schedule: Schedule) -> tuple[Instruction, ...]:
    """One for each step of a safe schedule, then a drain for each stream that it leaves busy."""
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
    last = {each.stream: each.kind for each in instructions if each.occupies_stream}
    # A table need not show how its last kernels were awaited. Only a hand-made schedule can end
    # a stream on a wait, which would spill into the next iteration.
    unawaited = structure.observed and violations(replace(structure, observed=False), schedule)
    busy = [stream for stream in sorted(last) if unawaited or last[stream] == "stream_wait"]
    end = len(instructions) - 1
    return (*instructions, *(Instruction("drain", end, None, stream) for stream in busy))


_KINDS: dict[str, Kind] = {"kernel": "launch", "copy": "copy", "host": "host", "post": "start"}

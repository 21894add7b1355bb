"""A step as its author types it: a line for each call, in CUDA's and MPI's words.

Listings are made for a chain of schedules at once, so that a stream keeps its name along the chain
and a line shows just the decisions that change on the way.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from dse.core.schedule import Schedule, streams_by_op
from dse.core.structure import HIGH, POLLING, Op, Structure
from dse.features.wording import shown
from dse.space.instructions import Instruction, Kind, lower

CLOSING = "before the next step"
_HOST_WAITS = ("host_wait", "poll", "drain")


class Call(NamedTuple):
    kind: Kind
    text: str
    remark: str
    op: Op  # The one that it issues. For a record or a wait, the last that the event covers.
    event: str = ""

    @property
    def issues_op(self) -> bool:
        """Such a line stands only once in a step, unlike a sync."""
        return self.kind in ("launch", "copy", "host", "start", "complete", "blocking")


class Listing(NamedTuple):
    schedule: Schedule
    calls: tuple[Call, ...]
    streams: Mapping[int, int]  # The number that is printed, for each of the schedule's own.

    @property
    def closing(self) -> list[Call]:
        """The host's waits after the last op."""
        return [call for call in self.calls if call.remark == CLOSING]

    @property
    def stream_of(self) -> dict[str, int]:
        return {op: self.streams[own] for op, own in streams_by_op(self.schedule).items()}


def listings(
    structure: Structure, schedules: Sequence[Schedule], moved: Sequence[Collection[str]]
) -> list[Listing]:
    """`moved` names the ops that each schedule but the first is said to move."""
    remarks = _Remarks(structure, schedules)
    found: list[Listing] = []
    for schedule, movers in zip(schedules, [(), *moved], strict=True):
        streams = _stream_numbers(schedule, found[-1].stream_of if found else {}, movers)
        calls = list(_Lister(structure, schedule, streams, remarks).calls())
        # The order of the last waits is of no account, so it is no reason for a line to change.
        calls.sort(key=lambda call: call.text if call.remark == CLOSING else "")
        found.append(Listing(schedule, tuple(calls), streams))
    return found


def request_name(op: Op) -> str:
    """What a post and its wait are both listed as: post_send_up and wait_send_up as send_up."""
    return op.name.replace(f"{op.kind}_{op.transfer}", op.transfer or "", 1)


def _stream_numbers(
    schedule: Schedule, before: Mapping[str, int], moved: Collection[str]
) -> dict[int, int]:
    """Each stream takes the number that most of its ops had, not counting those that moved."""
    stayed: Counter[tuple[int, int]] = Counter()
    for _, op, stream, _ in schedule.steps:
        if op is not None and op in before and stream is not None:
            stayed[stream, before[op]] += op not in moved
    numbers: dict[int, int] = {}
    for (stream, old), _ in stayed.most_common():
        if stream not in numbers and old not in numbers.values():
            numbers[stream] = old
    free = (number for number in count() if number not in numbers.values())
    for step in schedule.steps:
        if step.stream is not None and step.stream not in numbers:
            numbers[step.stream] = next(free)
    return numbers


class _Remarks:
    """The decisions that an op's line must state, since the name alone would hide a change."""

    def __init__(self, structure: Structure, schedules: Sequence[Schedule]) -> None:
        self._decisions = {decision.name: decision for decision in structure.decisions}
        self._changing = set()
        self._same_names = set()  # Choices that change ops, and leave their names as they are.
        made = [schedule.decisions for schedule in schedules]
        for name, decision in self._decisions.items():
            values = {each.get(name, decision.default) for each in made}
            if len(values) > 1:
                self._changing.add(name)
                names = {
                    frozenset(op.name for op in structure.ops if (name, value) in op.when)
                    for value in values
                }
                if len(names) < len(values):
                    self._same_names.add(name)
        self._looks: dict[str, set[object]] = defaultdict(set)
        for schedule in schedules:
            for op in structure.active_ops(schedule.choices):
                self._looks[op.name].add((op.kind, op.source, op.bytes, op.flops, op.function))

    def of(self, op: Op, schedule: Schedule) -> Iterator[str]:
        made = schedule.decisions
        for name in (*dict(op.when), *op.parameters):
            if name == op.priority:
                if made[name] == HIGH:
                    yield "at high priority"
            elif name not in self._changing or name == POLLING:
                continue
            elif self._decisions[name].op:
                yield f"with the {shown(made[name])} kernel"
            elif name in op.parameters or name in self._same_names or self._differs(op):
                yield f"with {name} = {shown(made[name])}"

    def _differs(self, op: Op) -> bool:
        return len(self._looks[op.name]) > 1


class _Lister:
    def __init__(
        self,
        structure: Structure,
        schedule: Schedule,
        streams: Mapping[int, int],
        remarks: _Remarks,
    ) -> None:
        self._schedule, self._streams, self._remarks = schedule, streams, remarks
        self._instructions = lower(structure, schedule)
        self._ops = {op.name: op for op in structure.active_ops(schedule.choices)}

    def calls(self) -> Iterator[Call]:
        whole_streams = _events_that_end_their_stream(self._instructions)
        last_op = max((n for n, each in enumerate(self._instructions) if each.op), default=0)
        latest: dict[int, Op] = {}  # By stream.
        events: dict[int, tuple[str, Op]] = {}
        taken: Counter[str] = Counter()
        for position, instruction in enumerate(self._instructions):
            kind, _, op, stream, event = instruction
            if op is not None:
                if instruction.occupies_stream:
                    latest[stream] = op
                yield self._issue(instruction, op)
                continue
            stream = whole_streams.get(event, stream) if kind in ("host_wait", "poll") else stream
            on = f"stream {self._streams.get(stream)}"
            covered = latest.get(stream) or next(iter(self._ops.values()))
            remark = CLOSING if position > last_op else ""
            if kind == "record" and event not in whole_streams:
                taken[covered.name] += 1
                again = taken[covered.name] if taken[covered.name] > 1 else ""
                name = f"{covered.name}_done{again}"
                events[event] = name, covered
                yield Call(kind, f"cudaEventRecord({name})", f"on {on}", covered, name)
            elif kind == "stream_wait":
                name, covered = events[event]
                yield Call(kind, f"cudaStreamWaitEvent({name})", f"on {on}", covered)
            elif kind == "drain" or (kind in _HOST_WAITS and event in whole_streams):
                yield Call(kind, _host_wait(kind, "Stream", on), remark, covered)
            elif kind in _HOST_WAITS:
                name, covered = events[event]
                yield Call(kind, _host_wait(kind, "Event", name), remark, covered)

    def _issue(self, instruction: Instruction, op: Op) -> Call:
        kind, name = instruction.kind, op.name
        if op.rows:
            name = f"{op.piece_of or name}(rows {op.rows[0]}:{op.rows[1]})"
        if kind == "synchronize":
            return Call(kind, "cudaDeviceSynchronize()", f"at {op.source}", op)
        remarks = list(self._remarks.of(op, self._schedule))
        if instruction.is_transfer:
            text = _transfer(kind, op)
        elif kind == "host":
            text, remarks = name, ["on the host", *remarks]
        else:
            text = f"cudaMemcpyAsync({name})" if kind == "copy" else name
            remarks.insert(0, f"on stream {self._streams[instruction.stream]}")
        if kind == "complete":  # Its instruction names the post.
            op, remarks = self._ops[self._schedule.steps[instruction.step].op or ""], []
        return Call(kind, text, ", ".join(remarks), op)


def _events_that_end_their_stream(instructions: Sequence[Instruction]) -> dict[int, int]:
    """Those that only the host waits for, before their stream is given more; with that stream.

    To wait for such an event is to wait for its stream, which is what people write.
    """
    waits = Counter(i.event for i in instructions if i.kind in ("stream_wait", "host_wait", "poll"))
    at_the_end: dict[int, int] = {}
    found = {}
    for each in instructions:
        if each.kind == "record":
            at_the_end[each.event] = each.stream
        elif each.occupies_stream:
            at_the_end = {event: on for event, on in at_the_end.items() if on != each.stream}
        elif each.kind in ("host_wait", "poll") and each.event in at_the_end:
            found[each.event] = at_the_end[each.event]
    return {event: stream for event, stream in found.items() if waits[event] == 1}


def _host_wait(kind: Kind, what: str, which: str) -> str:
    if kind == "poll":
        return f"while (cuda{what}Query({which}) == cudaErrorNotReady) MPI_Iprobe()"
    return f"cuda{what}Synchronize({which})"


def _transfer(kind: Kind, post: Op) -> str:
    request, transfer = request_name(post), post.transfer_kind
    if kind == "blocking" and post.blocking == "Sendrecv":
        receive = post.name.replace("post_send", "recv", 1)
        return f"MPI_Sendrecv({request}, {receive})"
    if kind == "blocking":
        return f"MPI_{post.blocking}({request})"
    if transfer.fenced:
        opened = f"MPI_Win_fence(), MPI_{transfer.call}({request})"
        return opened if kind == "start" else f"MPI_Win_fence({request})"
    if kind == "complete":
        call = "Win_flush_all" if transfer.family == "one-sided" else "Wait"
    else:
        call = f"I{post.transfer}" if transfer.family == "message" else transfer.call
    return f"MPI_{call}({request})"

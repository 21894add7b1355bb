"""A step as its author types it: a line for each call, in CUDA's and MPI's words.

Listings are made for a chain of schedules at once, so that a stream keeps its name along the chain
and a line shows just the decisions that change on the way.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from dse.core.schedule import Schedule, streams_by_op
from dse.core.structure import HIGH, POLLING, Op, Structure
from dse.edits.change import matched_streams
from dse.features.wording import shown
from dse.space.instructions import Instruction, Kind, lower

CLOSING = "before the next step"  # The remark on the host's waits after the last op.


class Call(NamedTuple):
    kind: Kind
    text: str
    remark: str
    op: Op  # The one that it issues. For a record or a wait, the last that the event covers.
    event: str = ""  # The one that it records.

    @property
    def issues_op(self) -> bool:
        """Such a line stands only once in a step, unlike a sync."""
        return self.kind in ("launch", "copy", "host", "start", "complete", "blocking")


class Listing(NamedTuple):
    calls: list[Call]
    ops: list[Op]  # In launch order. A blocking call is several.
    streams: set[int]  # By the numbers that are printed, as is `urgent`.
    urgent: set[int]


def listings(
    structure: Structure, schedules: Sequence[Schedule], moved: Sequence[Collection[str]]
) -> Iterator[Listing]:
    """`moved` names the ops that each schedule but the first is said to move."""
    hidden = _hidden_changes(structure, schedules)
    stream_of: dict[str, int] = {}
    for schedule, movers in zip(schedules, [(), *moved], strict=True):
        numbers = matched_streams(stream_of, [(s.op, s.stream) for s in schedule.steps], movers)
        stream_of = {op: numbers[own] for op, own in streams_by_op(schedule).items()}
        ops = {op.name: op for op in structure.active_ops(schedule.choices)}
        remarks = {
            name: list(_remarks(structure, schedule, op, hidden)) for name, op in ops.items()
        }
        calls = list(_calls(lower(structure, schedule), schedule, ops, numbers, remarks))
        # The order of the last waits is of no account, so it is no reason for a line to change.
        calls.sort(key=lambda call: call.text if call.remark == CLOSING else "")
        urgent = {numbers[own] for own in structure.urgent_streams(schedule)}
        yield Listing(calls, [ops[op] for op in schedule.order], set(numbers.values()), urgent)


def request_name(op: Op) -> str:
    """What a post and its wait are both listed as: post_send_up and wait_send_up as send_up."""
    return op.name.replace(f"{op.kind}_{op.transfer}", op.transfer or "", 1)


def _hidden_changes(structure: Structure, schedules: Sequence[Schedule]) -> set[tuple[str, str]]:
    """Each (op, decision) where the decision changes on the way, and the name would hide that."""
    ops = [op for schedule in schedules for op in structure.active_ops(schedule.choices)]
    looks = {(op.name, op.kind, op.source, op.bytes, op.flops, op.function) for op in ops}
    versions = Counter(name for name, *_ in looks)
    hidden = set()
    for decision in structure.decisions:
        name = decision.name
        values = {schedule.decisions.get(name, decision.default) for schedule in schedules}
        if len(values) == 1 or name == POLLING or decision.cuts:  # Those show in the calls.
            continue
        names = {frozenset(op.name for op in structure.ops if (name, v) in op.when) for v in values}
        same_names = len(names) < len(values)  # As under any two values of a parameter.
        hidden |= {(op, name) for op, count in versions.items() if same_names or count > 1}
    return hidden


def _remarks(
    structure: Structure, schedule: Schedule, op: Op, hidden: set[tuple[str, str]]
) -> Iterator[str]:
    for name in (*dict(op.when), *op.parameters):
        if name == op.priority:
            if (name, HIGH) in schedule.parameters:
                yield "at high priority"
        elif (op.name, name) in hidden:
            value = shown(schedule.decisions[name])
            is_rival = any(each.name == name and each.op for each in structure.decisions)
            yield f"with the {value} kernel" if is_rival else f"with {name} = {value}"


def _calls(
    instructions: Sequence[Instruction],
    schedule: Schedule,
    ops: Mapping[str, Op],
    numbers: Mapping[int, int],
    remarks: Mapping[str, list[str]],
) -> Iterator[Call]:
    whole_streams = _events_that_end_their_stream(instructions)
    last_op = max((n for n, each in enumerate(instructions) if each.op), default=0)
    latest: dict[int, Op] = {}  # By stream.
    records: dict[int, Call] = {}  # By event.
    for position, (kind, step, op, stream, event) in enumerate(instructions):
        if kind in ("host_wait", "poll"):
            stream = whole_streams.get(event, stream)
        where = f"stream {numbers.get(stream)}"
        remark = CLOSING if position > last_op else ""
        covered = latest.get(stream) or next(iter(ops.values()))
        if op is not None and kind == "complete":  # Its instruction names the post.
            yield Call(kind, _transfer(kind, op), "", ops[schedule.steps[step].op or ""])
        elif op is not None:
            if op.on_stream:
                latest[stream] = op
            yield _issue(kind, op, where, remarks[op.name])
        elif kind == "record":
            if event not in whole_streams:
                earlier = sum(record.op is covered for record in records.values())
                name = f"{covered.name}_done{earlier + 1 if earlier else ''}"
                records[event] = Call(
                    kind, f"cudaEventRecord({name})", f"on {where}", covered, name
                )
                yield records[event]
        elif kind == "stream_wait":
            record = records[event]
            yield Call(kind, f"cudaStreamWaitEvent({record.event})", f"on {where}", record.op)
        elif kind == "drain" or event in whole_streams:
            yield Call(kind, _host_wait(kind, "Stream", where), remark, covered)
        else:
            record = records[event]
            yield Call(kind, _host_wait(kind, "Event", record.event), remark, record.op)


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


def _issue(kind: Kind, op: Op, stream: str, remarks: Sequence[str]) -> Call:
    if kind == "synchronize":
        return Call(kind, "cudaDeviceSynchronize()", f"at {op.source}", op)
    if op.kind == "post":
        return Call(kind, _transfer(kind, op), ", ".join(remarks), op)
    name = f"{op.piece_of or op.name}(rows {op.rows[0]}:{op.rows[1]})" if op.rows else op.name
    text = f"cudaMemcpyAsync({name})" if kind == "copy" else name
    place = f"on {stream}" if op.on_stream else "on the host"
    return Call(kind, text, ", ".join([place, *remarks]), op)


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

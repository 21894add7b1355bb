"""A schedule as a CuPy and mpi4py module. Read templates/schedule.py.j2 first."""

import math
from collections.abc import Iterator

from dse.core.schedule import Assignment, Value
from dse.core.structure import Op
from dse.core.transfers import UNUSED_TAG
from dse.export.pick import Picked
from dse.export.text import filled, quoted
from dse.space.instructions import Kind

_SYNCS = {
    "record": "event{event}.record(stream{stream})",
    "stream_wait": "stream{stream}.wait_event(event{event})",
    "host_wait": "event{event}.synchronize()",
    "poll": (
        "while cupy.cuda.runtime.eventQuery(event{event}.ptr) == 600:  # cudaErrorNotReady\n"
        "    comm.Iprobe(MPI.ANY_SOURCE, {tag})  # It finds nothing, but transfers advance.\n"
        "event{event}.synchronize()"
    ),
    "drain": "stream{stream}.synchronize()",
    "synchronize": "cupy.cuda.runtime.deviceSynchronize()",
}


def python_source(picked: Picked) -> str:
    return filled(
        "schedule.py.j2",
        picked,
        choices=_dictionary(picked.schedule.choices),
        parameters=_dictionary(picked.schedule.parameters),
        supplied=_supplied,
        steps="\n".join(_steps(picked)),
    )


def _supplied(post: Op, blocking: bool) -> str:
    kind = post.transfer_kind
    if kind.family == "message":
        return "(buffer, peer, tag)" if blocking else f"[requests from {kind.call}]"
    if kind.family == "one-sided":
        window = "MPI.Win" if kind.fenced else "MPI.Win under Lock_all"
        return f"({window}, [arguments of each {kind.call}])"
    arguments = ["comm", *kind.python_arguments] if post.own_comm else kind.python_arguments
    return f"({', '.join(arguments)}), as {kind.call} takes them"


def _steps(picked: Picked) -> Iterator[str]:
    inside = None  # The stream whose `with` block is open.
    for kind, _, op, stream, event in picked.instructions:
        if op is None or kind == "synchronize":
            yield _SYNCS[kind].format(stream=stream, event=event, tag=UNUSED_TAG)
        elif op.kind == "post":
            yield _transfer(picked, kind, op)
        elif op.on_stream:
            # Not use(), which is forgotten when a hook leaves a `with` block of its own.
            if inside != stream:
                yield f"with stream{stream}:"
            yield f"    ops[{quoted(op.name)}]()"
        else:
            yield f"ops[{quoted(op.name)}]()"
        inside = stream if op and op.on_stream else None


def _transfer(picked: Picked, kind: Kind, post: Op) -> str:
    transfer, given = post.transfer_kind, f"transfers[{quoted(post.name)}]"
    call = post.blocking if kind == "blocking" else transfer.call
    if transfer.family == "message" and kind == "blocking":
        sides = (f"*transfers[{quoted(side.name)}]" for side in picked.sides(post))
        return f"comm.{call}({', '.join(sides)})"
    if transfer.family == "message":
        return f"MPI.Prequest.{'Startall' if kind == 'start' else 'Waitall'}({given})"
    if transfer.family == "one-sided":
        end = f"{given}[0].{'Fence' if transfer.fenced else 'Flush_all'}()"
        moves = f"for arguments in {given}[1]:\n    {given}[0].{call}(*arguments)"
        start = f"{end}\n{moves}" if transfer.fenced else moves
        return start if kind == "start" else end
    request, code = f"request{picked.transfers.index(post)}", f"comm.{call}(*{given})"
    if post.own_comm:
        code = f"{given}[0].{call}(*{given}[1:]) if {given}[0] else MPI.REQUEST_NULL"
    return {"blocking": code, "start": f"{request} = {code}", "complete": f"{request}.Wait()"}[kind]


def _dictionary(values: Assignment) -> str:
    entries = "".join(f"\n    {quoted(name)}: {_literal(value)}," for name, value in values)
    return "{" + entries + "\n}" if values else "{}"


def _literal(value: Value) -> str:
    if isinstance(value, tuple):
        items = ", ".join(map(_literal, value))
        return f"({items},)" if len(value) == 1 else f"({items})"
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    return repr(value) if isinstance(value, int | float) else quoted(value)

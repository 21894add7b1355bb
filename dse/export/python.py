"""A schedule as a straight-line CuPy and mpi4py function that needs nothing from dse."""

import math
from collections.abc import Iterator

from dse.core.schedule import Assignment, Value
from dse.core.structure import Op
from dse.export.pick import Picked
from dse.export.text import describe, heading, is_message, quoted

_MODULE = '''\
"""A schedule exported by dse.

Call `prepare` once, and the function that it returns for each iteration."""

{heading}

import cupy
{mpi_import}
# The ops must be built with these.
CHOICES = {choices}
PARAMETERS = {parameters}

# ops[name]() takes no argument. A kernel or copy goes on CuPy's current stream, without waiting.
OPS = {hooks}

# Each is a key of `transfers`, with what it holds. A list may be empty.
TRANSFERS = {transfers}


def prepare(comm, ops, transfers):
    """Make the streams and events, on the current device."""
    missing = [name for name in OPS if name not in ops]
    missing += [name for name in TRANSFERS if name not in transfers]
    if missing:
        raise KeyError(f"The schedule also needs {{missing}}.")
{resources}
    # Non-blocking streams do not wait for set-up on the default stream.
    cupy.cuda.runtime.deviceSynchronize()

    def iteration():
        """The inputs must be complete on entry. Every op is complete on return."""
{steps}

    return iteration
'''
_SYNCS = {
    "record": "{event}.record({stream})",
    "stream_wait": "{stream}.wait_event({event})",
    "host_wait": "{event}.synchronize()",
    "drain": "{stream}.synchronize()",
}


def python_source(picked: Picked) -> str:
    priorities = dict.fromkeys(picked.urgent_streams, ", priority=-1")
    resources = [
        f"stream{n} = cupy.cuda.Stream(non_blocking=True{priorities.get(n, '')})"
        for n in picked.streams
    ]
    resources += [f"event{n} = cupy.cuda.Event(disable_timing=True)" for n in picked.events]
    hooks = _block("[]", [f"{quoted(op.name)},  # {describe(op)}" for op in picked.hooks])
    transfers = _block(
        "[]", [f"{quoted(op.name)},  # {describe(op)}: {_supplied(op)}" for op in picked.transfers]
    )
    return _MODULE.format(
        # Below the second line, where no name can pass for an encoding declaration.
        heading="\n".join(f"# {line}" for line in heading(picked)),
        mpi_import="from mpi4py import MPI\n"
        if any(is_message(op) or op.own_comm for op in picked.transfers)
        else "",
        choices=_dictionary(picked.schedule.choices),
        parameters=_dictionary(picked.schedule.parameters),
        hooks=hooks,
        transfers=transfers,
        resources="\n".join(f"    {line}" for line in resources),
        steps="\n".join(f"        {line}" for line in _steps(picked)),
    )


def _supplied(post: Op) -> str:
    kind = post.transfer_kind
    window = "MPI.Win" if kind.fenced else "MPI.Win under Lock_all"
    arguments = ", ".join(["comm"] * post.own_comm + kind.python_arguments)
    return {
        "message": f"[requests from {kind.call}]",
        "collective": f"({arguments}), as {kind.call} takes them",
        "one-sided": f"({window}, [arguments of each {kind.call}])",
    }[kind.family]


def _transfer(post: Op, request: str) -> tuple[list[str], list[str]]:
    """The lines that start it, and those that complete it."""
    kind, given = post.transfer_kind, f"transfers[{quoted(post.name)}]"
    begin = f"comm.{kind.call}(*{given})"
    if post.own_comm:
        begin = f"{given}[0].{kind.call}(*{given}[1:]) if {given}[0] else MPI.REQUEST_NULL"
    end = [f"{given}[0].{'Fence' if kind.fenced else 'Flush_all'}()"]
    moves = [f"for arguments in {given}[1]:", f"    {given}[0].{kind.call}(*arguments)"]
    return {
        "message": ([f"MPI.Prequest.Startall({given})"], [f"MPI.Prequest.Waitall({given})"]),
        "collective": ([f"{request} = {begin}"], [f"{request}.Wait()"]),
        "one-sided": (end * kind.fenced + moves, end),
    }[kind.family]


def _steps(picked: Picked) -> Iterator[str]:
    numbers = {post.name: number for number, post in enumerate(picked.transfers)}
    inside = None  # The stream whose `with` block is open.
    for kind, _, op, stream, event in picked.instructions:
        if op is None:
            yield _SYNCS[kind].format(stream=f"stream{stream}", event=f"event{event}")
        elif op.on_stream:
            # Not use(), which is forgotten when a hook leaves a `with` block of its own.
            if inside != stream:
                yield f"with stream{stream}:"
            yield f"    ops[{quoted(op.name)}]()"
        elif kind == "host":
            yield f"ops[{quoted(op.name)}]()"
        else:
            start, complete = _transfer(op, f"request{numbers[op.name]}")
            yield from start if kind == "start" else complete
        inside = stream if op and op.on_stream else None


def _dictionary(values: Assignment) -> str:
    return _block("{}", [f"{quoted(name)}: {_literal(value)}," for name, value in values])


def _literal(value: Value) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_literal, value))}{',' * (len(value) == 1)})"
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    return repr(value) if isinstance(value, int | float) else quoted(value)


def _block(brackets: str, lines: list[str]) -> str:
    inside = "".join(f"\n    {line}" for line in lines)
    return f"{brackets[0]}{inside}\n{brackets[1]}" if lines else brackets

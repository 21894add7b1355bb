"""A schedule as a straight-line CuPy and mpi4py function that needs nothing from dse."""

import math
from collections.abc import Iterator
from textwrap import indent

from dse.core.schedule import Assignment, Value
from dse.core.structure import Op
from dse.core.transfers import UNUSED_TAG
from dse.export.pick import Picked
from dse.export.text import describe, heading, quoted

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
    "poll": (
        "while cupy.cuda.runtime.eventQuery({event}.ptr) == 600:  # cudaErrorNotReady\n"
        "    comm.Iprobe(MPI.ANY_SOURCE, {tag})  # It finds nothing, but transfers advance.\n"
        "{event}.synchronize()"
    ),
    "drain": "{stream}.synchronize()",
    "synchronize": "cupy.cuda.runtime.deviceSynchronize()",
}


def python_source(picked: Picked) -> str:
    priorities = dict.fromkeys(picked.urgent_streams, ", priority=-1")
    resources = [
        f"stream{n} = cupy.cuda.Stream(non_blocking=True{priorities.get(n, '')})"
        for n in picked.streams
    ]
    resources += [f"event{n} = cupy.cuda.Event(disable_timing=True)" for n in picked.events]
    hooks = _block("[]", [f"{quoted(op.name)},  # {describe(op)}" for op in picked.hooks])
    transfers = [
        f"{quoted(op.name)},  # {describe(op)}: {_supplied(op, picked.blocks(op))}"
        for op in picked.transfers
    ]
    steps = "\n".join(_steps(picked))
    return _MODULE.format(
        # Below the second line, where no name can pass for an encoding declaration.
        heading="\n".join(f"# {line}" for line in heading(picked)),
        mpi_import="from mpi4py import MPI\n" if "MPI." in steps else "",
        choices=_dictionary(picked.schedule.choices),
        parameters=_dictionary(picked.schedule.parameters),
        hooks=hooks,
        transfers=_block("[]", transfers),
        resources="\n".join(f"    {line}" for line in resources),
        steps=indent(steps, 8 * " "),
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


def _given(post: Op) -> str:
    return f"transfers[{quoted(post.name)}]"


def _transfer(post: Op, request: str) -> tuple[list[str], list[str]]:
    """The lines that start it, and those that complete it."""
    kind, given = post.transfer_kind, _given(post)
    if kind.family == "message":
        return [f"MPI.Prequest.Startall({given})"], [f"MPI.Prequest.Waitall({given})"]
    if kind.family == "collective":
        return [f"{request} = {_collective(post, kind.call)}"], [f"{request}.Wait()"]
    end = [f"{given}[0].{'Fence' if kind.fenced else 'Flush_all'}()"]
    moves = [f"for arguments in {given}[1]:", f"    {given}[0].{kind.call}(*arguments)"]
    return end + moves if kind.fenced else moves, end


def _collective(post: Op, method: str) -> str:
    given = _given(post)
    if post.own_comm:
        return f"{given}[0].{method}(*{given}[1:]) if {given}[0] else MPI.REQUEST_NULL"
    return f"comm.{method}(*{given})"


def _blocking(sides: list[Op]) -> str:
    method = sides[0].blocking or ""
    if sides[0].transfer_kind.family == "collective":
        return _collective(sides[0], method)
    return f"comm.{method}({', '.join(f'*{_given(post)}' for post in sides)})"


def _steps(picked: Picked) -> Iterator[str]:
    numbers = {post.name: number for number, post in enumerate(picked.transfers)}
    inside = None  # The stream whose `with` block is open.
    for kind, _, op, stream, event in picked.instructions:
        if op is None or kind == "synchronize":
            names = {"stream": f"stream{stream}", "event": f"event{event}", "tag": UNUSED_TAG}
            yield _SYNCS[kind].format(**names)
        elif kind == "blocking":
            yield _blocking(picked.sides(op))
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
        items = ", ".join(map(_literal, value))
        return f"({items},)" if len(value) == 1 else f"({items})"
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    return repr(value) if isinstance(value, int | float) else quoted(value)


def _block(brackets: str, lines: list[str]) -> str:
    inside = "".join(f"\n    {line}" for line in lines)
    return f"{brackets[0]}{inside}\n{brackets[1]}" if lines else brackets

"""A schedule as a C++17 header of CUDA and MPI calls. Read templates/schedule.hpp.j2 first."""

from collections.abc import Iterable, Iterator, Mapping

from dse.core.structure import POLLING, Op
from dse.core.transfers import KINDS, UNUSED_TAG, TransferKind
from dse.export.cpp_wiring import Wired
from dse.export.pick import Picked
from dse.export.text import cpp_literal, filled, identifiers, quoted
from dse.space.instructions import Kind

_SYNCS = {
    "record": "cudaEventRecord(r.event[{event}], r.stream[{stream}])",
    "stream_wait": "cudaStreamWaitEvent(r.stream[{stream}], r.event[{event}], 0)",
    "host_wait": "cudaEventSynchronize(r.event[{event}])",
    "poll": "poll(r.event[{event}], t.comm)",
    "drain": "cudaStreamSynchronize(r.stream[{stream}])",
    "synchronize": "cudaDeviceSynchronize()",
}
# The types of a collective's arguments. The rest are lists of counts or offsets.
_FIELDS = {"send": "const void*", "receive": "void*", "buffer": "void*", "count": "int"}
_FIELDS |= {"root": "int", "type": "MPI_Datatype", "op": "MPI_Op"}


def cpp_source(picked: Picked) -> str:
    header = picked.record.header
    structure, names = header.structure, _names(picked.hooks, picked.transfers)
    own = _own_hooks(picked, names)
    wired = Wired(picked, header.wiring, names) if header.wiring else None
    kinds = [(KINDS["allreduce"], False), (KINDS["bcast"], False)]
    kinds += [(op.transfer_kind, op.own_comm) for op in structure.ops if op.kind == "post"]
    return filled(
        "schedule.hpp.j2",
        picked,
        namespace=identifiers([("schedule", structure.name)])[structure.name],
        names=names,
        own_hooks=own,
        structs=[_struct(*each) for each in dict.fromkeys(kinds) if each[0].family == "collective"],
        type_of=lambda post: _type(post.transfer_kind, post.own_comm, picked.blocks(post)),
        constants=list(_constants(picked)),
        may_block=any(op.blocking for op in structure.ops),
        may_poll=any(decision.name == POLLING for decision in structure.decisions),
        unused_tag=UNUSED_TAG,
        steps=_steps(picked, names, own, None),
        wired=wired,
        wired_steps=_steps(picked, names, own, wired),
    )


def _names(hooks: Iterable[Op], posts: Iterable[Op] = ()) -> dict[str, str]:
    names = identifiers(("launch" if op.on_stream else "run", op.name) for op in hooks)
    return names | identifiers(("for", post.name) for post in posts)


def _own_hooks(picked: Picked, names: Mapping[str, str]) -> list[Op]:
    """Those that a rival cannot share with the best schedule, since decisions shape them."""
    ops = picked.record.header.structure.ops
    if not picked.rival:
        return []
    hooks = {op.name: op for op in ops if op.kind in ("kernel", "copy", "host")}
    everywhere = _names(hooks.values())
    return [
        op
        for op in picked.hooks
        if op.when or set(op.parameters) - {op.priority} or everywhere[op.name] != names[op.name]
    ]


def _type(kind: TransferKind, own_comm: bool, blocking: bool = False) -> str:
    if kind.family == "message":
        return "Message" if blocking else "Messages"
    if kind.family == "one-sided":
        return "OneSided"
    name = kind.blocking_call.title().replace("_", "")
    return f"{name}On" if own_comm else name


def _struct(kind: TransferKind, own_comm: bool) -> str:
    names = dict.fromkeys(kind.arguments)
    fields = "".join(f"{_FIELDS.get(name, 'const int*')} {name}; " for name in names)
    if own_comm:
        fields += "MPI_Comm comm; "
    return f"struct {_type(kind, own_comm)} {{ {fields}}};"


def _constants(picked: Picked) -> Iterator[str]:
    settings = picked.record.header.settings.items()
    for prefix, values in (
        ("setting", [(name, value) for name, value in settings if isinstance(value, int | float)]),
        ("choice", picked.schedule.choices),
        ("parameter", picked.schedule.parameters),
    ):
        names = identifiers((prefix, name) for name, _ in values)
        for name, value in values:
            yield f"inline constexpr auto {names[name]} = {cpp_literal(value)};  // {quoted(name)}"


def _steps(
    picked: Picked, names: Mapping[str, str], own_hooks: list[Op], wired: Wired | None
) -> Iterator[str]:
    """With `wired`, copies and C functions need no hooks."""
    started = (each.op for each in picked.instructions if each.kind == "start")
    collectives = [post for post in started if post and post.transfer_kind.family == "collective"]
    requests = {post: f"&request[{number}]" for number, post in enumerate(collectives)}
    if requests:
        yield f"MPI_Request request[{len(requests)}];"
    for kind, _, op, stream, event in picked.instructions:
        if op is None or kind == "synchronize":
            yield f"check({_SYNCS[kind].format(stream=stream, event=event)});"
        elif op.kind == "post" and op.transfer_kind.family == "collective":
            yield _collective(kind, op, f"t.{names[op.name]}", requests.get(op, ""))
        elif kind == "blocking":
            sides = ", ".join(f"t.{names[post.name]}" for post in picked.sides(op))
            yield f"{str(op.blocking).lower()}({sides}, t.comm);"
        elif op.kind == "post":
            yield from _transfer(kind, op.transfer_kind, f"t.{names[op.name]}")
        elif wired and (lines := wired.run(op, f"r.stream[{stream}]")):
            yield from lines
        else:
            hook = f"{picked.label}::{names[op.name]}" if op in own_hooks else names[op.name]
            yield f"{hook}(user, r.stream[{stream}]);" if op.on_stream else f"{hook}(user);"
    yield "check(cudaGetLastError());  // A launch that CUDA refused."


def _collective(kind: Kind, post: Op, given: str, request: str) -> str:
    fields = [f"{given}.{name}" for name in post.transfer_kind.arguments]
    arguments = ", ".join([*fields, f"{given}.comm" if post.own_comm else "t.comm"])
    code = {
        "blocking": f"check(MPI_{post.blocking}({arguments}));",
        "start": f"check(MPI_{post.transfer_kind.call}({arguments}, {request}));",
        "complete": f"check(MPI_Wait({request}, MPI_STATUS_IGNORE));",
    }[kind]
    return f"if ({given}.comm != MPI_COMM_NULL) {code}" if post.own_comm else code


def _transfer(kind: Kind, transfer: TransferKind, given: str) -> Iterator[str]:
    """The start or the end of some messages, gets or puts."""
    if transfer.family == "message":
        yield f"start_all({given});" if kind == "start" else f"wait_all({given});"
    elif transfer.fenced:
        yield f"check(MPI_Win_fence(0, {given}.window));"
    elif kind == "complete":
        yield f"check(MPI_Win_flush_all({given}.window));"
    if transfer.family == "one-sided" and kind == "start":
        access = "a.local, a.count, a.type, a.rank, a.offset, a.remote_count, a.remote_type"
        yield f"for (auto& a : {given}.accesses)"
        yield f"  check(MPI_{transfer.call}({access}, {given}.window));"

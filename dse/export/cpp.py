"""A schedule as a C++17 header of CUDA and MPI calls. Read templates/schedule.hpp.j2 first."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping

from dse.core.structure import POLLING, Op
from dse.core.transfers import KINDS, UNUSED_TAG, TransferKind
from dse.export.cpp_wiring import Wired
from dse.export.pick import Picked
from dse.export.text import cpp_literal, describe, heading, identifiers, quoted

_SYNCS = {
    "record": "cudaEventRecord({event}, {stream})",
    "stream_wait": "cudaStreamWaitEvent({stream}, {event}, 0)",
    "host_wait": "cudaEventSynchronize({event})",
    "poll": "poll({event}, t.comm)",
    "drain": "cudaStreamSynchronize({stream})",
    "synchronize": "cudaDeviceSynchronize()",
}
_FIELDS = {
    "send": "const void*",
    **dict.fromkeys(("receive", "buffer"), "void*"),
    **dict.fromkeys(("count", "root"), "int"),
    **dict.fromkeys(
        ("counts", "send_counts", "send_offsets", "receive_counts", "receive_offsets"), "const int*"
    ),
    "type": "MPI_Datatype",
    "op": "MPI_Op",
}


def cpp_source(picked: Picked) -> str:
    import jinja2

    header = picked.record.header
    structure, names = header.structure, _names(picked.hooks, picked.transfers)
    own = _own_hooks(picked, names)

    def declaration(op: Op) -> str:
        parameters = "User&, cudaStream_t" if op.on_stream else "User&"
        return f"void {names[op.name]}({parameters});  {_comment(op)}"

    def hook(op: Op, stream: str) -> list[str]:
        name = f"{picked.label}::{names[op.name]}" if op in own else names[op.name]
        return [f"{name}(user, {stream});" if op.on_stream else f"{name}(user);"]

    def field(post: Op) -> str:
        kind = _type(post.transfer_kind, post.own_comm)
        if kind == "Messages" and picked.blocks(post):
            kind = "Message"
        return f"{kind} {names[post.name]}{{}};  {_comment(post)}"

    wired = header.wiring and Wired(picked, header.wiring, names)
    kinds = [(KINDS["allreduce"], False), (KINDS["bcast"], False)]
    kinds += [(op.transfer_kind, op.own_comm) for op in structure.ops if op.kind == "post"]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("dse.export"),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters["guarded"] = _guarded
    return templates.get_template("schedule.hpp.j2").render(
        heading=heading(picked),
        namespace=identifiers([("schedule", structure.name)])[structure.name],
        label=picked.label,
        inline=not picked.rival,
        structs=[_struct(*each) for each in dict.fromkeys(kinds) if each[0].family == "collective"],
        hooks=picked.hooks,
        shared_hooks=[declaration(op) for op in picked.hooks if op not in own],
        own_hooks=list(map(declaration, own)),
        constants=list(_constants(picked)),
        transfers=list(map(field, picked.transfers)),
        may_block=any(op.blocking for op in structure.ops),
        may_poll=any(decision.name == POLLING for decision in structure.decisions),
        unused_tag=UNUSED_TAG,
        streams=max(picked.streams, default=-1) + 1,
        urgent=picked.urgent_streams,
        events=max(picked.events, default=-1) + 1,
        iterations=picked.iterations,
        steps=_steps(picked, names, hook),
        wired=wired,
        wired_steps=wired and _steps(picked, names, lambda *at: wired.run(*at) or hook(*at)),
    )


def _guarded(code: str) -> str:
    # By content, so that another schedule of the same name is an error, and is not passed over.
    guard = f"DSE_SCHEDULE_{hashlib.sha256(code.encode()).hexdigest()[:12].upper()}"
    return f"#ifndef {guard}\n#define {guard}\n{code}#endif  // {guard}\n"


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


def _comment(op: Op) -> str:
    return f"// {quoted(op.name)}: {describe(op)}"


def _type(kind: TransferKind, own_comm: bool) -> str:
    if kind.family != "collective":
        return "Messages" if kind.family == "message" else "OneSided"
    name = kind.blocking_call.title().replace("_", "")
    return f"{name}On" if own_comm else name


def _struct(kind: TransferKind, own_comm: bool) -> str:
    fields = "".join(f"{_FIELDS[name]} {name}; " for name in dict.fromkeys(kind.arguments))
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


def _transfer(post: Op, given: str, request: str) -> tuple[list[str], list[str]]:
    """The lines that start it, and those that complete it."""
    kind = post.transfer_kind
    if kind.family == "message":
        return [f"start_all({given});"], [f"wait_all({given});"]
    if kind.family == "collective":
        wait = _for_members(post, given, f"MPI_Wait({request}, MPI_STATUS_IGNORE)")
        return [_collective(post, given, kind.call, request)], [wait]
    ending = "MPI_Win_fence(0, " if kind.fenced else "MPI_Win_flush_all("
    end = [f"check({ending}{given}.window));"]
    access = "a.local, a.count, a.type, a.rank, a.offset, a.remote_count, a.remote_type"
    moves = [
        f"for (auto& a : {given}.accesses)",
        f"  check(MPI_{kind.call}({access}, {given}.window));",
    ]
    return end + moves if kind.fenced else moves, end


def _blocking(post: Op, sides: list[str]) -> str:
    call = post.blocking or ""
    if post.transfer_kind.family == "collective":
        return _collective(post, sides[0], call)
    return f"{call.lower()}({', '.join(sides)}, t.comm);"


def _collective(post: Op, given: str, call: str, *request: str) -> str:
    fields = [f"{given}.{name}" for name in post.transfer_kind.arguments]
    comm = f"{given}.comm" if post.own_comm else "t.comm"
    return _for_members(post, given, f"MPI_{call}({', '.join([*fields, comm, *request])})")


def _for_members(post: Op, given: str, call: str) -> str:
    checked = f"check({call});"
    return f"if ({given}.comm != MPI_COMM_NULL) {checked}" if post.own_comm else checked


def _steps(
    picked: Picked, names: Mapping[str, str], run: Callable[[Op, str], list[str]]
) -> Iterator[str]:
    collectives = [
        op.name
        for op in picked.transfers
        if op.transfer_kind.family == "collective" and not picked.blocks(op)
    ]
    requests = {name: f"&request[{number}]" for number, name in enumerate(collectives)}
    if collectives:
        yield f"MPI_Request request[{len(collectives)}];"
    for kind, _, op, stream, event in picked.instructions:
        on = f"r.stream[{stream}]"
        if op is None or kind == "synchronize":
            yield f"check({_SYNCS[kind].format(stream=on, event=f'r.event[{event}]')});"
        elif kind == "blocking":
            yield _blocking(op, [f"t.{names[post.name]}" for post in picked.sides(op)])
        elif op.kind != "post":
            yield from run(op, on)
        else:
            start, complete = _transfer(op, f"t.{names[op.name]}", requests.get(op.name, ""))
            yield from start if kind == "start" else complete
    yield "check(cudaGetLastError());  // A launch that CUDA refused."

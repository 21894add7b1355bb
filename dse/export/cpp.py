"""A schedule as a C++17 header of CUDA and MPI calls. Read templates/schedule.hpp.j2 first."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping

from dse.core.structure import Op
from dse.core.transfers import KINDS, TransferKind
from dse.export.cpp_wiring import Wired
from dse.export.pick import Picked
from dse.export.text import cpp_literal, describe, heading, identifiers, quoted

_SYNCS = {
    "record": "cudaEventRecord({event}, {stream})",
    "stream_wait": "cudaStreamWaitEvent({stream}, {event}, 0)",
    "host_wait": "cudaEventSynchronize({event})",
    "drain": "cudaStreamSynchronize({stream})",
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

    def declared(hooks: Iterable[Op]) -> list[str]:
        return [
            f"void {names[op.name]}(User&{', cudaStream_t' * op.on_stream});  {_comment(op)}"
            for op in hooks
        ]

    def hook(op: Op, stream: str) -> list[str]:
        scope = f"{picked.label}::" * (op in own)
        return [f"{scope}{names[op.name]}(user{f', {stream}' * op.on_stream});"]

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
        shared_hooks=declared(op for op in picked.hooks if op not in own),
        own_hooks=declared(own),
        constants=list(_constants(picked)),
        transfers=[
            f"{_type(op.transfer_kind, op.own_comm)} {names[op.name]}{{}};  {_comment(op)}"
            for op in picked.transfers
        ],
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
    everywhere = _names({op.name: op for op in ops if op.kind not in ("post", "wait")}.values())
    return [
        op
        for op in picked.hooks * picked.rival
        if op.when or set(op.parameters) - {op.priority} or everywhere[op.name] != names[op.name]
    ]


def _comment(op: Op) -> str:
    return f"// {quoted(op.name)}: {describe(op)}"


def _type(kind: TransferKind, own_comm: bool) -> str:
    collective = kind.call[1:].title().replace("_", "") + "On" * own_comm
    return {"message": "Messages", "collective": collective, "one-sided": "OneSided"}[kind.family]


def _struct(kind: TransferKind, own_comm: bool) -> str:
    fields = "".join(f"{_FIELDS[name]} {name}; " for name in dict.fromkeys(kind.arguments))
    return f"struct {_type(kind, own_comm)} {{ {fields}{'MPI_Comm comm; ' * own_comm}}};"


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
    comm = f"{given}.comm" if post.own_comm else "t.comm"
    arguments = ", ".join([*(f"{given}.{name}" for name in kind.arguments), comm, request])
    member = f"if ({comm} != MPI_COMM_NULL) " * post.own_comm
    ending = "MPI_Win_fence(0, " if kind.fenced else "MPI_Win_flush_all("
    end = [f"check({ending}{given}.window));"]
    access = "a.local, a.count, a.type, a.rank, a.offset, a.remote_count, a.remote_type"
    moves = [
        f"for (auto& a : {given}.accesses)",
        f"  check(MPI_{kind.call}({access}, {given}.window));",
    ]
    return {
        "message": ([f"start_all({given});"], [f"wait_all({given});"]),
        "collective": (
            [f"{member}check(MPI_{kind.call}({arguments}));"],
            [f"{member}check(MPI_Wait({request}, MPI_STATUS_IGNORE));"],
        ),
        "one-sided": (end * kind.fenced + moves, end),
    }[kind.family]


def _steps(
    picked: Picked, names: Mapping[str, str], run: Callable[[Op, str], list[str]]
) -> Iterator[str]:
    collectives = [op.name for op in picked.transfers if op.transfer_kind.family == "collective"]
    requests = {name: f"&request[{number}]" for number, name in enumerate(collectives)}
    if collectives:
        yield f"MPI_Request request[{len(collectives)}];"
    for kind, _, op, stream, event in picked.instructions:
        on = f"r.stream[{stream}]"
        if op is None:
            yield f"check({_SYNCS[kind].format(stream=on, event=f'r.event[{event}]')});"
        elif op.kind != "post":
            yield from run(op, on)
        else:
            start, complete = _transfer(op, f"t.{names[op.name]}", requests.get(op.name, ""))
            yield from start if kind == "start" else complete
    yield "check(cudaGetLastError());  // A launch that CUDA refused."

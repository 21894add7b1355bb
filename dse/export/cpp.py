"""A schedule as a C++17 header: CUDA runtime and MPI calls around hooks that the user defines."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from string import Template

from dse.core.schedule import Value
from dse.core.structure import Op
from dse.export.pick import Picked
from dse.export.text import describe, heading, identifiers, quoted

_HEADER = Template("""\
// A schedule exported by dse, as a C++17 header. Define User and the hooks, fill in Transfers,
// make one Resources, and call iteration() for each iteration.
//
$heading

#include <cuda_runtime.h>
#include <mpi.h>

#include <limits>
#include <stdexcept>
#include <string>
#include <tuple>
#include <vector>

namespace $namespace {
$decisions
struct User;  // Yours to define: whatever the hooks need.

// Yours to define. A hook with a stream puts its work on that stream, without waiting.
$hooks

// Messages are requests from MPI_Send_init or MPI_Recv_init, of which there may be none.
using Messages = std::vector<MPI_Request>;
$structs
struct Transfers {
  MPI_Comm comm = MPI_COMM_WORLD;  // For collectives.
$transfers};

inline void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}
inline void check(int status) {
  if (status != MPI_SUCCESS) throw std::runtime_error("MPI error " + std::to_string(status));
}
inline void start_all(Messages& m) {
  if (!m.empty()) check(MPI_Startall(static_cast<int>(m.size()), m.data()));
}
inline void wait_all(Messages& m) {
  if (!m.empty()) check(MPI_Waitall(static_cast<int>(m.size()), m.data(), MPI_STATUSES_IGNORE));
}

// Make it after set-up, with this rank's device current.
struct Resources {
  std::vector<cudaStream_t> stream = std::vector<cudaStream_t>($streams);
  std::vector<cudaEvent_t> event = std::vector<cudaEvent_t>($events);

  Resources() {
$creation    for (auto& e : event) check(cudaEventCreateWithFlags(&e, cudaEventDisableTiming));
    // Non-blocking streams do not wait for set-up on the default stream.
    check(cudaDeviceSynchronize());
  }
  ~Resources() {
    for (auto e : event) cudaEventDestroy(e);
    for (auto s : stream) cudaStreamDestroy(s);
  }
  Resources(const Resources&) = delete;
  Resources& operator=(const Resources&) = delete;
};

// The inputs must be complete on entry. Every op is complete on return.
inline void iteration([[maybe_unused]] User& user, [[maybe_unused]] Transfers& t,
                      [[maybe_unused]] Resources& r) {
$steps
}

}  // namespace $namespace
""")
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
_ONE_SIDED = """\
// The arguments of one MPI_Get or MPI_Put. A passive get's window is under MPI_Win_lock_all.
struct Access {
  void* local; int count; MPI_Datatype type;
  int rank; MPI_Aint offset; int remote_count; MPI_Datatype remote_type;
};
struct OneSided { MPI_Win window; std::vector<Access> accesses; };
"""


def cpp_source(picked: Picked) -> str:
    program = picked.record.header.structure.name
    names = identifiers(("launch" if op.on_stream else "run", op.name) for op in picked.hooks)
    names |= identifiers(("for", post.name) for post in picked.transfers)
    return _HEADER.substitute(
        heading="\n".join(f"// {line}" for line in heading(picked)),
        namespace=identifiers([("schedule", program)])[program],
        decisions="".join(f"{line}\n" for line in _decisions(picked)),
        hooks="\n".join(
            f"void {names[op.name]}(User&{', cudaStream_t' * op.on_stream});  {_comment(op)}"
            for op in picked.hooks
        ),
        structs="".join(dict.fromkeys(map(_struct, picked.transfers))),
        transfers="".join(
            f"  {_type(post)} {names[post.name]}{{}};  {_comment(post)}\n"
            for post in picked.transfers
        ),
        streams=_count(picked.streams),
        creation="".join(
            f"    check(cudaStreamCreateWithPriority(&stream[{n}], cudaStreamNonBlocking, -1));\n"
            if n in picked.urgent_streams
            else f"    check(cudaStreamCreateWithFlags(&stream[{n}], cudaStreamNonBlocking));\n"
            for n in range(_count(picked.streams))
        ),
        events=_count(picked.events),
        steps="\n".join(f"  {line}" for line in _steps(picked, names)),
    )


def _count(numbers: Iterable[int]) -> int:
    return max(numbers, default=-1) + 1


def _comment(op: Op) -> str:
    return f"// {quoted(op.name)}: {describe(op)}"


def _type(post: Op) -> str:
    kind = post.transfer_kind
    collective = kind.call[1:].title().replace("_", "") + "On" * post.own_comm
    return {"message": "Messages", "collective": collective, "one-sided": "OneSided"}[kind.family]


def _struct(post: Op) -> str:
    kind = post.transfer_kind
    fields = [f"{_FIELDS[name]} {name}; " for name in dict.fromkeys(kind.arguments)]
    collective = (
        f"struct {_type(post)} {{ {''.join(fields)}{'MPI_Comm comm; ' * post.own_comm}}};\n"
    )
    return {"message": "", "collective": collective, "one-sided": _ONE_SIDED}[kind.family]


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


def _decisions(picked: Picked) -> Iterator[str]:
    schedule = picked.schedule
    if schedule.decisions:
        yield "\n// The hooks must be built with these."
    for prefix, values in (("choice", schedule.choices), ("parameter", schedule.parameters)):
        names = identifiers((prefix, name) for name, _ in values)
        for name, value in values:
            yield f"inline constexpr auto {names[name]} = {_literal(value)};  // {quoted(name)}"


def _literal(value: Value) -> str:
    if isinstance(value, tuple):
        return f"std::make_tuple({', '.join(map(_literal, value))})"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and math.isinf(value):
        return f"{'-' * (value < 0)}std::numeric_limits<double>::infinity()"
    if isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**63):
        return repr(value)
    # An octal escape has at most three digits, so it cannot swallow the next character.
    raw = str(value).encode(errors="surrogatepass")
    escaped = re.sub(rb'[^ -~]|["\\?]', lambda found: b"\\%03o" % found[0][0], raw)
    return f'"{escaped.decode()}"'


def _steps(picked: Picked, names: Mapping[str, str]) -> Iterator[str]:
    collectives = [op.name for op in picked.transfers if op.transfer_kind.family == "collective"]
    requests = {name: f"&request[{number}]" for number, name in enumerate(collectives)}
    if collectives:
        yield f"MPI_Request request[{len(collectives)}];"
    for kind, _, op, stream, event in picked.instructions:
        on = f"r.stream[{stream}]"
        if op is None:
            yield f"check({_SYNCS[kind].format(stream=on, event=f'r.event[{event}]')});"
        elif op.kind != "post":
            yield f"{names[op.name]}(user{f', {on}' * op.on_stream});"
        else:
            start, complete = _transfer(op, f"t.{names[op.name]}", requests.get(op.name, ""))
            yield from start if kind == "start" else complete
    yield "check(cudaGetLastError());  // A launch that CUDA refused."

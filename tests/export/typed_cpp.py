"""The tutorial's step in C++, as its reader would write it from a listing."""

import re

_WIDE = "WIDTH, MPI_DOUBLE"
_SUM = "s.mine, s.total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD"
# Each message's row, peer and tag.
_MESSAGES = {
    "send_up": ("v + WIDTH", "s.up", 0),
    "recv_up": ("v + (s.rows + 1) * WIDTH", "s.down", 0),
    "send_down": ("v + s.rows * WIDTH", "s.down", 1),
    "recv_down": ("v", "s.up", 1),
}
_FIXED = {
    "clear": "ok(cudaMemsetAsync(s.norm, 0, sizeof(double), {}));",
    "cudaMemcpyAsync(fetch)": (
        "ok(cudaMemcpyAsync(s.mine, s.norm, sizeof(double), cudaMemcpyDeviceToHost, {}));"
    ),
    "cudaDeviceSynchronize()": "ok(cudaDeviceSynchronize());",
    "MPI_Sendrecv(send_up, recv_up)": "s.exchange(v, 1, s.up, s.rows + 1, s.down, 0);",
    "MPI_Sendrecv(send_down, recv_down)": "s.exchange(v, s.rows, s.down, 0, s.up, 1);",
    "MPI_Allreduce(allreduce)": f"MPI_Allreduce({_SUM});",
    "MPI_Iallreduce(allreduce)": f"MPI_Iallreduce({_SUM}, &allreduce);",
}


def statements(code, rows):
    """`rows` is how many rank 0 had in the run that gave the listing."""
    return [_statement(line, rows) for line in code]


def header(typist, rows):
    """All of overlapped.h."""
    streams = sorted(_stream(each) for each in typist.streams - {"stream 0"})
    events = [_event(name) for name in re.findall(r"Record\((.+)\)", "\n".join(typist.code))]
    members = [
        *(f"cudaStream_t {name};" for name in streams),
        *(f"cudaEvent_t {name};" for name in events),
        f"MPI_Request allreduce, {', '.join(_MESSAGES)};",
    ]
    made = [
        *(f"ok(cudaStreamCreateWithFlags(&{name}, cudaStreamNonBlocking));" for name in streams),
        *(f"ok(cudaEventCreateWithFlags(&{name}, cudaEventDisableTiming));" for name in events),
    ]
    step = "void step(const Solver& s, const double* u, double* v) {"
    lines = [*members, "Overlapped() {", *made, "}", step, *statements(typist.code, rows), "}"]
    return "\n".join(['#include "solver.h"', "struct Overlapped {", *lines, "};\n"])


def _stream(words):
    return "s.stream" if words == "stream 0" else words.replace(" ", "_")


def _event(name):
    return name.replace(".", "_")


def _row(number, rows):
    if number < rows / 2:
        return str(number)
    return f"s.rows + {number - rows}" if number != rows else "s.rows"


def _statement(line, rows):
    call, on = re.fullmatch(
        r"(.+?)(?: on (stream \d+)| at .+| before the next step)?", line
    ).groups()
    stream = _stream(on or "")
    if call in _FIXED:
        return _FIXED[call].format(stream)
    if found := re.fullmatch(r"sweep\(rows (\d+):(\d+)\)", call):
        start, stop = (_row(int(number), rows) for number in found.groups())
        return f"ok(sweep(v, u, s.norm, {start}, {stop}, WIDTH, {stream}));"
    function, name = re.fullmatch(r"(\w+)\((.+)\)", call).groups()
    if function in ("MPI_Isend", "MPI_Irecv"):
        row, peer, tag = _MESSAGES[name]
        return f"{function}({row}, {_WIDE}, {peer}, {tag}, MPI_COMM_WORLD, &{name});"
    arguments = {
        "MPI_Wait": f"&{name}, MPI_STATUS_IGNORE",
        "cudaStreamSynchronize": _stream(name),
        "cudaEventSynchronize": _event(name),
        "cudaEventRecord": f"{_event(name)}, {stream}",
        "cudaStreamWaitEvent": f"{stream}, {_event(name)}, 0",
    }[function]
    return f"{function}({arguments});" if "MPI" in function else f"ok({function}({arguments}));"

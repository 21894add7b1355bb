"""The exported C++ builds against the real CUDA and MPI headers, and makes the schedule's calls."""

import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np

import dse
from dse.export import export
from dse.records.reader import read_folder
from tests import jobs, structures
from tests.export import records
from tests.export.building import STRICT, compiled, lacking, need
from tests.plans import plan_without_mpi

# Stand-ins for the libraries, which print what they are asked to do. Handles are just numbers.
LIBRARIES = r"""
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <type_traits>
template <class T> T handle(long n) { T made{}; std::memcpy(&made, &n, sizeof made); return made; }
template <class T> long number(T h) { long n = 0; std::memcpy(&n, &h, sizeof h); return n; }
template <class T> void show(T value) {
  if constexpr (std::is_pointer_v<T>) for (; *value; ++value) std::printf("%02x", *value & 255);
  else std::printf("%.17g", double(value));
  std::puts("");
}
long streams, events;
cudaError_t say(const char* what, long a, long b = -1) {
  std::printf("%s %ld %ld\n", what, a, b);
  return cudaSuccess;
}
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* s, unsigned flags) {
  *s = handle<cudaStream_t>(streams++);
  return flags == cudaStreamNonBlocking ? cudaSuccess : cudaErrorInvalidValue;
}
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* e, unsigned) {
  *e = handle<cudaEvent_t>(events++);
  return cudaSuccess;
}
cudaError_t cudaStreamDestroy(cudaStream_t) { --streams; return cudaSuccess; }
cudaError_t cudaEventDestroy(cudaEvent_t) { --events; return cudaSuccess; }
cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorString(cudaError_t) { return "refused"; }
cudaError_t cudaEventRecord(cudaEvent_t e, cudaStream_t s) {
  return say("record", number(s), number(e));
}
cudaError_t cudaStreamWaitEvent(cudaStream_t s, cudaEvent_t e, unsigned) {
  return say("stream_wait", number(s), number(e));
}
cudaError_t cudaEventSynchronize(cudaEvent_t e) { return say("host_wait", -1, number(e)); }
cudaError_t cudaStreamSynchronize(cudaStream_t s) { return say("drain", number(s)); }
int MPI_Startall(int, MPI_Request* r) { return say("post", number(*r)); }
int MPI_Waitall(int, MPI_Request* r, MPI_Status*) { return say("wait", number(*r)); }
int MPI_Wait(MPI_Request* r, MPI_Status*) { return say("wait", number(*r)); }
int MPI_Iallreduce(const void*, void*, int n, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Request* r) {
  *r = handle<MPI_Request>(n);
  return say("post", n);
}
int MPI_Ibcast(void*, int n, MPI_Datatype, int, MPI_Comm, MPI_Request* r) {
  *r = handle<MPI_Request>(n);
  return say("post", n);
}
"""
RELEASED_USE = """
namespace schedule_old {
struct User { int calls; };
void launch_pack(User& u, cudaStream_t) { u.calls += parameter_tile; }
void launch_to_host_allreduce(User&, cudaStream_t) { check(cudaSuccess); }
}
void schedule_old::launch_to_device_allreduce(User&, cudaStream_t) {}
int main() {
  schedule_old::User user{};
  [[maybe_unused]] schedule_old::Bcast unused{};
  schedule_old::Transfers t{MPI_COMM_SELF, schedule_old::Allreduce{0, 0, 2, MPI_DOUBLE, MPI_SUM}};
  schedule_old::Resources r;
  auto* call = &schedule_old::iteration;
  call(user, t, r);
}
"""
NAMED = r';  // ("(?:[^"\\]|\\.)*")'


def includes():
    need("g++")
    cuda = next(Path(sysconfig.get_path("purelib")).glob("nvidia/*/include/cuda_runtime.h"), None)
    mpi = Path(sys.prefix, "include")
    if cuda is None or not (mpi / "mpi.h").exists():
        lacking("the nvidia-cuda-runtime wheel and an MPI wheel are needed for their headers")
    return ["-isystem", cuda.parent, "-isystem", mpi]


def users_program(header):
    """A main that defines what the header declares, and the names that its numbers stand for."""
    space = re.search(r"^namespace (\w+)", header, re.M)[1]
    names, hooks, body = [], [], []
    for hook, stream, name in re.findall(rf"^void (\w+)\(User&(.*?)\){NAMED}", header, re.M):
        parameter, given = (f"{stream} s", "number(s)") if stream else ("", -1)
        hooks.append(f'void {hook}(User&{parameter}) {{ say("run", {len(names)}, {given}); }}')
        names.append(eval(name))
    for kind, field, name in re.findall(rf"^  (\w+) (\w+){{}}{NAMED}", header, re.M):
        request = f" = {{handle<MPI_Request>({len(names)})}}"
        body.append(f"t.{field}{request if kind == 'Messages' else f'.count = {len(names)}'};")
        names.append(eval(name))
    shown = [f"show({name});" for name in re.findall(r"constexpr auto (\w+)", header)]
    main = f"""
        namespace {space} {{ struct User {{}}; {" ".join(hooks)} }}
        int main() {{
          using namespace {space};
          {{ User user; Transfers t; Resources r; {" ".join(body)} iteration(user, t, r); }}
          std::puts("values"); {" ".join(shown)}
          return streams || events;
        }}"""
    return f'#include "schedule.hpp"\n{LIBRARIES}{main}', names


def run(record, folder):
    """The calls of one iteration, and the values of the decisions as printed."""
    header = export(record, "cuda", 0)
    (folder / "schedule.hpp").write_text(header, "ascii")
    source, names = users_program(header)
    (folder / "main.cpp").write_text(source)
    # Open MPI's handles are addresses in its library, which the stand-ins never follow.
    link = ["-Wl,--unresolved-symbols=ignore-all", "-no-pie", "-DOMPI_SKIP_MPICXX"]
    command = ["g++", *STRICT, *link, *includes(), "main.cpp", "-o", "main"]
    built = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    printed, values = subprocess.check_output(folder / "main", text=True).split("values\n")
    calls = []
    for kind, *numbers in map(str.split, printed.splitlines()):
        a, b = (None if each == "-1" else int(each) for each in numbers)
        if kind == "run":
            calls.append((kind, names[a], b, None))
        elif kind in ("post", "wait", "drain"):
            calls.append((kind, a if kind == "drain" else names[a]))
        else:
            calls.append((kind, None, a, b))
    return calls, values.splitlines()


def test_spmv(tmp_path):
    record = records.drawn(structures.spmv())
    assert run(record, tmp_path) == (records.expected_calls(record), [])
    assert "void launch_y_local(User&, cudaStream_t);" in export(record, "cuda")


def test_names_and_values_stay_text(tmp_path):
    record = records.hostile()
    calls, values = run(record, tmp_path)
    assert calls == records.expected_calls(record)
    assert {call[0] for call in calls} >= {"record", "stream_wait", "host_wait", "post", "wait"}
    schedule = record.trials[0].schedule
    for shown, (_, value) in zip(values, schedule.choices + schedule.parameters, strict=True):
        if isinstance(value, str) or value == 2**70:
            assert bytes.fromhex(shown).decode() == str(value).partition("\0")[0]
        else:
            assert float(shown) == value


def test_an_early_run_folder_is_exported_with_hooks_alone(tmp_path):
    stored = read_folder(jobs.ROOT / "tests/fixtures/format-1").record
    assert "class Schedule" not in export(stored, "cuda")
    assert run(stored, tmp_path)[0] == records.expected_calls(stored)


def test_code_for_the_first_releases_header_still_builds(tmp_path):
    def program(comm):
        p = dse.Program("old")
        x, y = p.input("x", np.ones(2)), p.buffer("y", 2)
        p.kernel("pack", np.multiply, updates=x, args=(p.integer("tile", 3, 4),))
        p.wait(p.allreduce(x, y))
        return p

    plan = plan_without_mpi(program, 1, {}, "all")[0]
    record = records.drawn(plan.structure, ranks=1, wiring=plan.wiring)
    compiled(tmp_path, export(record, "cuda", 0) + RELEASED_USE)


def test_a_tables_schedule_is_drained(tmp_path):
    record = records.table()
    assert run(record, tmp_path)[0] == [*records.expected_calls(record), ("drain", 0), ("drain", 1)]

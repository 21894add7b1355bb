"""Scenarios for the cuda backend that hold on any device."""

import os
from functools import cache, partial
from pathlib import Path

import cupy
import numpy as np

import dse
from dse.execute.backends.choose import choose_backend
from dse.program.planning.plan import finish
from dse.program.ranks.fingerprint import data_parts
from dse.space.encoding import arrange
from tests.execute.cuda.devices import lacks_libclang
from tests.execute.cuda.ranks import bench_of, bundled, executor, report, world
from tests.execute.cuda.sources.transposing import transposing
from tests.program.foreign.building import build

SOURCE = """
extern "C" __global__ void __launch_bounds__(128)
scale(const double* x, double* y, int count, float by) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) y[i] = by * x[i];
}

extern "C" __global__ void twice(const double* x, double* y, const double* optional) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < 100) y[i] = optional ? 0 : 2 * x[i];
}

// Doubles x by way of the far end of 64 KiB of shared memory, which another thread filled.
extern "C" __global__ void mirror(const double* x, double* y, int count, float by) {
  extern __shared__ double cells[];
  const int i = threadIdx.x, other = blockDim.x - 1 - i;
  if (other < count) cells[8191 - other] = by * x[other];
  __syncthreads();
  if (i < count) y[i] = cells[8191 - i];
}

extern "C" __global__ void cube(const double* x, double* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y;
  const int k = blockIdx.z * blockDim.z + threadIdx.z, cell = (k * 5 + j) * 10 + i;
  if (i < 10 && j < 5 && k < 2) y[cell] = 2 * x[cell];
}
"""
# It gives the stream work as a real launcher does, but needs no nvcc.
LAUNCHER = """
#include <dlfcn.h>
int launch_copy(void* stream, const double* x, double* y, int status) {
  int (*copy)(double*, const double*, long, void*) =
      dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemcpyDtoDAsync_v2");
  return status ? status : copy(y, x, 800, stream);
}
"""
X = np.arange(1.0, 101)
SCALE, CUBE = dse.CudaSource(SOURCE, "scale"), dse.CudaSource(SOURCE, "cube")


def doubling(kernel, args=(X.size, 2), block=128, **sizes):
    p = dse.Program("doubling")
    x, y = p.input("x", X), p.buffer("y", X.size)
    p.kernel("double", kernel, reads=x, writes=y, args=args, block=block, **sizes)
    p.expect(y, 2 * X)
    return p


def reading_its_input(x, y):
    """Set-up that needs the input's values, as a library's analysis step does."""
    return partial(np.multiply, x, float(x.get()[1]), y)


def with_a_stream_of_its_own():
    """The first op leaves a `with` block, and the kernel after it must keep its stream."""
    own = cupy.cuda.Stream(non_blocking=True)

    def library_call(x, copy):
        with own:
            pass
        copy[...] = x

    p = dse.Program("library")
    x, (copy, y) = p.input("x", X), p.buffers(copy=X.size, y=X.size)
    back, seen = p.buffer("back", X.size, host=True), p.buffer("seen", X.size, host=True)
    p.kernel("library_call", library_call, reads=x, writes=copy)
    p.kernel("double", SCALE, reads=copy, writes=y, args=(X.size, 2), block=128)
    p.copy("copy_back", y, back)
    p.host("look", np.positive, reads=back, writes=seen)
    p.expect(seen, 2 * X)
    return p


def made_on_the_users_stream(upload=cupy.asarray):
    with cupy.cuda.Stream(non_blocking=True):
        made = upload(X)
    p = dse.Program("existing arrays")
    x, y = p.input("x", made, host=True), p.buffer("y", X.size, host=True)
    p.host("negate", np.negative, reads=x, writes=y)
    p.expect(y, -X)
    return p


@cache
def launcher(stream="cudaStream_t"):
    path = Path(os.environ["DSE_CACHE"], f"liblauncher-{os.getpid()}.so")
    text = f"cudaError_t launch_copy({stream} s, const double* x, double* y, int status);"
    return dse.CFunction(path if path.exists() else build(path, LAUNCHER, "-ldl"), text)


def launched_from_c():
    p = dse.Program("launcher")
    x, (twice, y) = p.input("x", X), p.buffers(twice=X.size, y=X.size)
    p.kernel("double", SCALE, reads=x, writes=twice, args=(X.size, 2), block=128)
    p.kernel("copy", launcher(), reads=twice, writes=y, args=(0,))
    p.copy("copy_back", y, back := p.buffer("back", X.size, host=True))
    p.host("look", np.positive, reads=back, writes=(seen := p.buffer("seen", X.size, host=True)))
    p.expect(seen, 2 * X)
    return p


OWNED = []


def borrowing(on_device=cupy.asarray):
    OWNED[:] = on_device(X), cupy.empty(X.size), np.zeros(X.size)
    p = dse.Program("borrowing")
    x = p.borrow("x", OWNED[0])
    y = p.borrow("y", OWNED[1].data.ptr, X.size, float, scratch=True)
    back = p.borrow("back", OWNED[2].ctypes.data, X.size, float, host=True)
    p.kernel("double", SCALE, reads=x, writes=y, args=(X.size, 2), block=128)
    p.copy("copy_back", y, back)
    p.expect(back, 2 * X)
    return p


def variants():
    """What each gives, twice over."""
    with bench_of(transposing) as (bench, space):
        found = []
        for tile, rows in [(4, 2), (32, 2), (32, 64), (64, 2)] * 2:
            trial = bench.measure(arrange(space, {"tile": tile, "rows": rows}))
            found.append([tile, rows, trial.status, trial.message])
    return found


SHAPED = """
enum Mode { OFF, ON };
struct Scale { int n; double by; };
__global__ void f(const double* x, double* y, Mode mode, Scale s) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < s.n && mode == ON) y[i] = s.by * x[i];
}
"""
PAIRED = "__global__ void __cluster_dims__(2) f(const double* x, double* y) {}"

WEIGHTED = """
__constant__ double weight[8];
struct Ends { const double* from; double* to; };
__global__ void f(int n, const double* x, double* y) {
  if (threadIdx.x < n) y[threadIdx.x] = (weight[0] - weight[1]) * x[threadIdx.x];
}
__global__ void g(Ends ends, double by) {
  if (threadIdx.x < 100) ends.to[threadIdx.x] = by * ends.from[threadIdx.x];
}
"""


def with_two_sets_of_constants():
    p = dse.Program("constants")
    x, (half, y) = p.input("x", X), p.buffers(half=X.size, y=X.size)
    tuned = p.categorical("weight", [5])
    for name, weight, read, written in (
        ("halve", [0.5], x, half),
        ("fourfold", [tuned, 1], half, y),
    ):
        kernel = dse.CudaSource(WEIGHTED, "f", constants={"weight": weight})
        p.kernel(name, kernel, reads=read, writes=written, args=(X.size,), block=128)
    p.expect(y, 2 * X)
    return p


def with_a_struct_of_pointers_and_a_value():
    p = dse.Program("struct")
    x, y, by = p.input("x", X), p.buffer("y", X.size), p.buffer("by", 1, host=True)
    p.host("find", np.positive, reads=p.input("two", np.full(1, 2.0), host=True), writes=by)
    ends = {"from": dse.reads(x), "to": dse.writes(y)}
    p.kernel("double", dse.CudaSource(WEIGHTED, "g"), args=(ends, dse.value(by)), block=128)
    p.expect(y, 2 * X)
    return p


def borrowing_a_read_only_file():
    path = Path(os.environ["DSE_CACHE"], f"mapped-{os.getpid()}.npy")
    np.save(path, X)
    p = dse.Program("mapped")
    x, y = p.borrow("x", np.load(path, mmap_mode="r"), host=True), p.buffer("y", X.size)
    p.copy("upload", x, y)
    p.expect(y, X)
    return p


def broken_on_rank_1():
    return doubling(dse.CudaSource(SOURCE + "oops" * world().Get_rank(), "scale"))


PROGRAMS = {
    "narrow arguments": lambda: doubling(SCALE),
    "a null pointer": lambda: doubling(dse.CudaSource(SOURCE, "twice"), (None,)),
    "a NumPy ufunc": lambda: doubling(lambda x, y: np.add(x, x, out=y), ()),
    "set-up that reads an input": lambda: doubling(dse.Prepared(reading_its_input), ()),
    "a library's own stream": with_a_stream_of_its_own,
    "an array from the user's stream": made_on_the_users_stream,
    "64 KiB of shared memory": lambda: doubling(dse.CudaSource(SOURCE, "mirror", 1, 2**16)),
    "options in a list": lambda: doubling(dse.CudaSource(SOURCE, "scale", options=[])),
    "a grid of three axes": lambda: doubling(CUBE, (), (4, 2, 1), threads=(10, 5, 2)),
    "an enum and a struct": lambda: doubling(
        dse.CudaSource(SHAPED, "f"), (1, np.array((X.size, 2), np.dtype("i4, f8", align=True))[()])
    ),
    "a grid given in blocks": lambda: doubling(CUBE, (), (4, 2, 2), grid=(3, 3)),
    "a C launcher on the op's stream": launched_from_c,
    "borrowed memory on both sides": borrowing,
    "read-only borrowed memory": borrowing_a_read_only_file,
    "two sets of constants": with_two_sets_of_constants,
    "a struct of pointers and a value": with_a_struct_of_pointers_and_a_value,
    "a block too deep": lambda: doubling(CUBE, (), (1, 1, 128), grid=1),
    "a C function with no stream": lambda: doubling(launcher("void*"), (0, 0)),
    "a launch that only CUDA refuses": lambda: doubling(dse.CudaSource(PAIRED, "f"), (), grid=3),
    "a C launcher's status": lambda: doubling(launcher(), (7,)),
    "host memory borrowed for the device": lambda: borrowing(np.array),
    "a syntax error": broken_on_rank_1,
    "no such function": lambda: doubling(dse.CudaSource(SOURCE, "scales")),
    "a block over the kernel's bound": lambda: doubling(SCALE, block=256),
    "a block over any bound": lambda: doubling(dse.CudaSource(SOURCE, "mirror"), block=2048),
    "a broken warp": lambda: doubling(dse.CudaSource(SOURCE, "scale", lanes=32), block=48),
    "no lanes": lambda: doubling(dse.CudaSource(SOURCE, "scale", lanes=0)),
    "too many blocks": lambda: doubling(dse.CudaSource(SOURCE, "scale", lanes=2**40)),
    "too much shared memory": lambda: doubling(dse.CudaSource(SOURCE, "mirror", 1, 2**24)),
    "a missing argument": lambda: doubling(SCALE, (X.size,)),
    "no CUDA version": lambda: doubling(dse.Kernel(cpu=np.add)),
    "a wrong factor": lambda: doubling(SCALE, (X.size, 3)),
}


def trial_of(program):
    with bench_of(program) as (bench, space):
        trial = bench.measure(arrange(space))
    return [trial.status, trial.message]


def annotated():
    """The largest error of a run with NVTX ranges, through the public API."""
    with bench_of(lambda: bundled("spmv")) as (bench, space):
        schedule, (expected,) = arrange(space), bench.binder.plan.draft.expectations
    settings = {"rows": 101, "tune": True}
    with dse.Runner(
        "spmv", settings, backend="cuda", staging="all", executor=executor().name
    ) as runner:
        runner.run(schedule, 2, nvtx=True)
        return float(np.abs(runner.read("y") - expected.reference).max())


def digests():
    """Those of one input, given by way of the device and from the host."""
    programs = map(made_on_the_users_stream, (cupy.asarray, np.asarray))
    return [data_parts(finish(program, comm=world()), world()) for program in programs]


def chosen():
    backend, why = choose_backend("auto", world(), executor())
    count = cupy.cuda.runtime.getDeviceCount()
    return {"why": why, "current": cupy.cuda.runtime.getDevice(), "of": count, **backend.describe()}


def scenarios():
    found = {name: trial_of(each) for name, each in PROGRAMS.items() if not lacks_libclang(name)}
    return found | {
        "annotated": annotated(),
        "chosen": chosen(),
        "digests": digests(),
        "variants": variants(),
    }


if __name__ == "__main__":
    report(scenarios())

"""An exported Schedule gives the user's C functions what dse gave them."""

import re
from dataclasses import replace

import numpy as np
import pytest

import dse
from dse.export import export
from dse.space.encoding import arrange
from dse.space.generated import GeneratedSpace
from tests import jobs
from tests.export.building import TUTORIAL, check_with_nvcc, compiled, need
from tests.export.records import drawn, record_of
from tests.plans import plan_without_mpi

pytestmark = [pytest.mark.mpi, pytest.mark.slow]

APP_H = """
#pragma once
#include <cuda_runtime.h>
#include <complex>
typedef struct app_state* Handle;
enum Mode { PLAIN, FANCY };
struct Box { int low[2]; Mode mode; float weight; };
struct View { const double* data; long count; };
extern "C" {
Handle app_create(int id);
int check(Handle h, long long* cells, Box box, Mode mode, cudaStream_t stream);
void iteration(const Box* box, const char* label, const int& n, View view, const double* table);
double tune(double* x, int tile, float step, Box box, std::complex<double> z, unsigned long big);
int fill(double* x, const double* maybe, int value, cudaStream_t stream);
}
"""
APP = r"""
#include <cstdio>
#include "app.h"
struct app_state { int id; };
void show(Box b) { std::printf(" box %d %d %d %g", b.low[0], b.low[1], b.mode, b.weight); }
Handle app_create(int id) { return new app_state{id}; }
int check(Handle h, long long* cells, Box box, Mode mode, cudaStream_t stream) {
  std::printf("check %d %lld %d %d", h->id, *cells, mode, !!stream), show(box), std::puts("");
  return h->id < 0 ? 7 : 0;
}
void iteration(const Box* box, const char* label, const int& n, View view, const double* table) {
  std::printf("iteration %s %d %g %g", label, n, *view.data, *table), show(*box), std::puts("");
}
double tune(double* x, int tile, float step, Box box, std::complex<double> z, unsigned long big) {
  std::printf("tune %g %d %g %g %lu", *x, tile, step, z.imag(), big), show(box), std::puts("");
  return 1;
}
int fill(double* x, const double* maybe, int value, cudaStream_t stream) {
  return host::enqueue(stream, [=] { *x = value + (maybe ? *maybe : 0); });
}
"""
MAIN = r"""
#include <cstdio>
#include "app.h"
#include "best.hpp"
#include "written.hpp"
#include "best.hpp"
namespace schedule_app {
struct User { int rank; };
void run_shared(User& u) { std::printf("shared %d\n", u.rank); }
void run_shaped(User&) { std::printf("shaped %d\n", parameter_tile); }
void written::run_shaped(User&) { std::printf("shaped %d\n", parameter_tile); }
}
template <class Schedule> void refused(const schedule_app::Bindings& b, MPI_Comm comm) {
  schedule_app::User user{};
  try { Schedule(b, comm).iteration(user); }
  catch (std::exception& error) { std::printf("refused: %s\n", error.what()); }
}
int main() {
  using namespace schedule_app;
  MPI_Init(nullptr, nullptr);
  User user;
  MPI_Comm_rank(MPI_COMM_WORLD, &user.rank);
  if (!std::freopen(std::to_string(user.rank).c_str(), "w", stdout)) return 1;
  std::int64_t cells[] = {10, 11, 12};
  double x = 0, extra = 0.5, table = 4, data = 5;
  Bindings b;
  refused<Schedule>(b, MPI_COMM_SELF), refused<Schedule>(b, MPI_COMM_WORLD);
  b.buffer_cells = cells, b.buffer_x = &x, b.buffer_extra = &extra;
  b.argument_h = app_create(user.rank), b.argument_view = {&data, 1}, b.argument_table = &table;
  written::Schedule before(b);
  Schedule after(b);
  before.iteration(user), after.iteration(user);
  b.argument_h = app_create(-1);
  refused<Schedule>(b, MPI_COMM_WORLD);
  MPI_Finalize();  // Before the schedules are destroyed.
}
"""


def test_a_prototype_in_c_needs_no_header_of_the_users(tmp_path):
    need("gcc")
    source = "void shift(int n, const double old[n], double* new, _Bool class) { *new = old[n-1]; }"
    (tmp_path / "shift.c").write_text(source)
    jobs.run(["gcc", "-shared", "-fPIC", "shift.c", "-o", library := tmp_path / "c.so"], tmp_path)

    def program(comm):
        p = dse.Program("c")
        x, y = p.input("x", np.ones(2)), p.buffer("y", 1)
        p.kernel("shift", dse.CFunction(library, source), reads=x, writes=y, args=(2, True))
        return p

    plan = plan_without_mpi(program, 1, {})[0]
    main = """int main() {
      MPI_Init(nullptr, nullptr);
      double x[] = {1, 2}, y = 0;
      schedule_c::Schedule({x, &y}).iteration();
      return MPI_Finalize() || y != 2;
    }"""
    header = export(drawn(plan.structure, ranks=1, wiring=plan.wiring), "cuda")
    jobs.run([*jobs.mpirun(1), compiled(tmp_path, header + main, library)])


def test_calls_of_two_schedules_in_one_program(tmp_path):
    need("g++")
    (tmp_path / "app.h").write_text(APP_H)
    (tmp_path / "app.cpp").write_text(APP)
    library = tmp_path / "libapp.so"
    build = ["g++", "-std=c++17", "-shared", "-fPIC", "-I", TUTORIAL / "host", "app.cpp"]
    jobs.run([*build, "-o", library], cwd=tmp_path)

    def app(comm):
        def function(name):
            return dse.CFunction(library, APP_H, name=name)

        me, p = comm.rank, dse.Program("app")
        cells, extra = p.inputs(cells=np.arange(3), extra=np.ones(1))
        x, tile = p.buffer("x", 1), p.integer("tile", 2, 8)
        shape = p.categorical("shape", [(7, 3), (9, 3)])
        box, data = {"mode": 1, "low": (me, -2), "weight": 0.25}, np.ones(1)
        state = function("app_create")(me)
        own = cells.part("own", slice(me + 1, 3))
        p.kernel("check", function("check"), reads=own, args=(state, box, me))
        p.host("say", function("iteration"), args=(box, '"\\??/', me + shape[1], (data, 1), data))
        p.kernel("fill", function("fill"), writes=x, args=(None, 20 + me))
        fill = dse.CFunction(library, APP_H, name="fill", order=("maybe", "x"))
        p.kernel("refill", dse.Kernel(cpu=np.add, cuda=fill), reads=extra, writes=x, args=(tile,))
        tuned = (tile * 3 // 2 + me, tile / 4, box | {"weight": tile / 2}, 2j, 2**64 - 1)
        p.kernel("tune", function("tune"), reads=x, args=tuned)
        p.host("shared", print)
        p.host("shaped", print, args=(tile,))
        return p

    plan = plan_without_mpi(app, 2, {})[0]
    space = GeneratedSpace(plan.structure, 1)
    schedules = [arrange(space, {"tile": 5}), arrange(space)]
    record = record_of(plan.structure, schedules, ranks=2, wiring=plan.wiring)
    record.trials[1] = replace(record.trials[1], purpose="written")
    for name in ("best", "written"):
        (tmp_path / f"{name}.hpp").write_text(header := export(record, "cuda", name), "ascii")
    assert re.findall(r"^\w+ (\w+)\(.*\*.*\);  // If", header, re.M) == [
        "fill"
    ]  # The rest need app.h.
    main = compiled(tmp_path, MAIN, library, f"-Wl,-rpath,{tmp_path}")
    jobs.run([*jobs.mpirun(2), main], cwd=tmp_path)

    def printed(me, tile):
        box = f"box {me} -2 1"
        return [
            f"check {me} {11 + me} {me} 1 {box} 0.25",
            f'iteration "\\??/ {me + 3} 5 4 {box} 0.25',
            f"tune {tile + 0.5} {tile * 3 // 2 + me} {tile / 4} 2 {2**64 - 1} {box} {tile / 2:g}",
            f"shared {me}",
            f"shaped {tile}",
        ]

    for me in (0, 1):
        assert (tmp_path / str(me)).read_text().splitlines() == [
            "refused: This schedule's peers and counts are for 2 ranks, not 1",
            "refused: buffer_cells is not set",
            *printed(me, 2),
            *printed(me, 5),
            printed(me, 5)[0].replace(f"check {me}", "check -1"),
            "refused: check returned 7",
        ]
    check_with_nvcc(tmp_path)

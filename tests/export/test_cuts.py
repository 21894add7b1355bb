"""An exported schedule launches the pieces of a cut, and passes the values of each step."""

import re

import numpy as np
import pytest

import dse
from dse.core.structure import IN_PIECES
from dse.export import export
from dse.space.encoding import arrange
from dse.space.generated import GeneratedSpace
from tests import jobs
from tests.export.building import compiled
from tests.export.records import record_of
from tests.plans import plan_without_mpi
from tests.program.foreign.building import build

pytestmark = [pytest.mark.mpi, pytest.mark.slow]

HEADER = """
struct Rows { double* x; const double* unused; int start, stop; };
extern "C" void scale(Rows rows, double factor);
extern "C" void count(double* factor);
"""
CODE = """
#include <cstdio>
void scale(Rows rows, double factor) {
  std::printf("%d:%d ", rows.start, rows.stop);
  for (int i = rows.start; i < rows.stop; ++i) rows.x[i] *= factor;
}
void count(double* factor) { ++*factor; }
"""
MAIN = r"""
#include <cstdio>
int main() {
  MPI_Init(nullptr, nullptr);
  double x[] = {0, 1, 2, 3, 4, 5}, factor = 2;
  schedule_scaling::Bindings b;
  b.buffer_x = x, b.buffer_factor = &factor;
  schedule_scaling::Schedule step(b);
  step.iteration(), step.iteration();
  std::printf("%g %g %g\n", x[0], x[3], x[5]);
  return MPI_Finalize();
}
"""


def test_the_pieces_get_their_struct_and_each_steps_value(tmp_path):
    library = build(tmp_path / "libscale.so", HEADER + CODE, language="c++")
    scale, count = (dse.CFunction(library, HEADER, name=name) for name in ("scale", "count"))

    def scaling(comm):
        p, rows = dse.Program("scaling"), dse.Range(1, 6)
        x, factor = p.input("x", np.arange(6.0)), p.input("factor", np.ones(1), host=True)
        struct = {"start": rows.start, "stop": rows.stop, "x": dse.updates(x, rows), "unused": None}
        p.kernel("scale", scale, args=(struct, dse.value(factor)))
        p.host("count", count, args=(dse.updates(factor),))
        p.wait(*p.exchange(x.part("out", np.s_[5:]), x.part("in", np.s_[:1]), to=0, source=0))
        return p

    plan = plan_without_mpi(scaling, 1, {})[0]
    schedule = arrange(GeneratedSpace(plan.structure, 1), {"launch of scale": IN_PIECES})
    record = record_of(plan.structure, [schedule], ranks=1, wiring=plan.wiring)
    main = compiled(tmp_path, HEADER + export(record, "cuda") + MAIN, library)
    assert jobs.run([*jobs.mpirun(1), main]).stdout == "5:6 1:5 5:6 1:5 30 18 30\n"
    assert '"value_for_scale.inner",  # note the host\'s number' in export(record, "python")


def test_a_piece_that_is_a_hook_is_told_its_rows_and_notes_its_own_value():
    def scaling(comm):
        p, rows = dse.Program("scaling"), dse.Range(1, 6)
        x, factor = p.input("x", np.arange(6.0)), p.input("factor", np.ones(1), host=True)
        given = dse.updates(x, rows), rows.start, rows.stop, dse.value(factor)
        p.kernel("scale", print, args=given)
        p.copy("fetch", x.part("middle", np.s_[3:4]), factor)
        p.wait(*p.exchange(x.part("out", np.s_[5:]), x.part("in", np.s_[:1]), to=0, source=0))
        return p

    plan = plan_without_mpi(scaling, 1, {})[0]
    schedule = arrange(GeneratedSpace(plan.structure, 1), {"launch of scale": IN_PIECES})
    record = record_of(plan.structure, [schedule], ranks=1, wiring=plan.wiring)
    header = export(record, "cuda")
    for text in (header, export(record, "python")):
        assert re.search(r'"scale.inner".* rows 1:5 ', text)
        assert re.search(r'"scale.last".* rows 5:6 ', text)
    # In the class as in the plain function, or the hook would pass what fetch has overwritten.
    assert header.count("run_value_for_scale_last(user);") == 2

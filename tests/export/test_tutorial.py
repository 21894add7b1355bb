"""docs/cpp.md works as it is written."""

import json
import re
import shutil
import textwrap

import pytest

from tests import jobs
from tests.export import tutorial
from tests.export.building import TUTORIAL, compiled, need

FORTRAN_PROGRAM = """
import numpy as np
import dse

def program(comm):
    p = dse.Program("fortran")
    x = p.input("x", np.arange(4.0), host=True)
{}
    p.expect(x, [0, 2.5, 5, 7.5])
    return p
"""
FORTRAN_MAIN = """
#include "schedule.hpp"
int main() {
  MPI_Init(nullptr, nullptr);
  double x[] = {2, 2, 2, 4, 4};
  schedule_fortran::Schedule({x}).iteration();
  MPI_Finalize();
  return x[0] != 5 || x[3] != 10 || x[4] != 4;
}
"""


def test_the_page_quotes_its_sources():
    def words(text):
        return " ".join(text.split())

    sources = words("".join(path.read_text() for path in TUTORIAL.glob("*.h")))
    assert [words(block) in sources for block in tutorial.blocks("cpp")[:3]] == [True] * 3
    assert tutorial.blocks("python")[0] == (TUTORIAL / "program.py").read_text()


@pytest.mark.mpi
@pytest.mark.slow
@pytest.mark.timeout(600)
def test_the_commands_give_the_right_answer_and_the_cuda_version_builds(tmp_path):
    need("cmake", "make", "g++", "mpicxx")
    printed = jobs.run(tutorial.command(tmp_path / "host"), timeout=450).stdout
    folder = tmp_path / "host/docs/cpp"
    report = json.loads((folder / "runs/jacobi/report.json").read_text())
    assert (report["ranks"], report["backend"], set(report["statuses"])) == (2, "cpu", {"ok"})
    rows = re.findall(r"^([a-z ]+?) +[\d.]+ \(.*\)  error (\S+)$", printed, re.MULTILINE)
    assert [name for name, _ in rows] == ["solver", "by hand", "baseline", "edited", "best"]
    assert all(0 < float(error) < 1e-13 for _, error in rows)

    need("nvcc")
    build = tmp_path / "gpu/docs/cpp/build"
    build.mkdir(parents=True)
    for header in (folder / "build").glob("*.hpp"):
        shutil.copy(header, build)
    jobs.run(tutorial.command(tmp_path / "gpu", gpu=True, only="cmake"), timeout=300)
    assert b".nv_fatbin" in (build / "libjacobi.so").read_bytes()
    assert b"cudaMemcpyAsync\0" in (build / "timing").read_bytes()

    # A second build works, and the check notices a ghost row from the wrong side.
    best = folder / "build/best.hpp"
    best.write_text(best.read_text().replace("u, b.buffer_from_up", "u, b.buffer_from_down"))
    jobs.run(["cmake", "--build", "build", "--target", "timing"], folder)
    printed = jobs.run([*jobs.mpirun(2), "build/timing"], folder, status=1).stdout
    assert float(re.search(r"^best .* error (\S+)$", printed, re.MULTILINE)[1]) > 1e-3


@pytest.mark.mpi
@pytest.mark.slow
def test_fortran_is_explored_and_called_by_the_header(tmp_path):
    need("gfortran")
    (tmp_path / "rescale.f90").write_text(*tutorial.blocks("fortran"))
    lines = textwrap.indent(tutorial.blocks("python")[1], "    ")
    (tmp_path / "program.py").write_text(FORTRAN_PROGRAM.format(lines))
    jobs.run(["gfortran", "-shared", "-fPIC", "rescale.f90", "-o", "librescale.so"], cwd=tmp_path)
    explore = ["explore", "program.py:program", "-n", 1, "--backend", "cpu", "--out", "run"]
    jobs.run([*jobs.DSE, *explore], cwd=tmp_path)
    jobs.run(
        [*jobs.DSE, "export", "run", "--format", "cuda", "--out", "schedule.hpp"], cwd=tmp_path
    )
    main = compiled(tmp_path, FORTRAN_MAIN, "librescale.so", f"-Wl,-rpath,{tmp_path}")
    jobs.run([*jobs.mpirun(1), main])

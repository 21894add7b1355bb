"""docs/cpp.md works as it is written."""

import json
import re
import shutil
import textwrap

import pytest

from dse.records.source import open_source
from tests import jobs
from tests.edits.typist import Typist, edits_in
from tests.export import tutorial, typed_cpp
from tests.export.building import TUTORIAL, compiled, need

FORTRAN_PROGRAM = """
import numpy as np
import dse

def program(comm):
    p = dse.Program("fortran")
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
EVERYDAY_MAIN = """
#include <cuda_runtime.h>
#include <cassert>
int main() {
  cudaStream_t blocking, apart;
  cudaEvent_t start, end;
  char *device, cells[4] = {};
  cudaStreamCreate(&blocking);
  cudaStreamCreateWithFlags(&apart, cudaStreamNonBlocking);
  cudaEventCreate(&start);
  cudaEventCreate(&end);
  cudaMalloc(&device, 4);

  std::promise<void> gate;
  cudaEventRecord(start, apart);
  host::enqueue(apart, [&] { gate.get_future().wait(); });
  cudaEventRecord(end, apart);
  host::enqueue(blocking, [] { std::this_thread::sleep_for(std::chrono::milliseconds(20)); });
  cudaMemsetAsync(device, 7, 4, blocking);
  // The default stream waits for the one, and not for the other.
  cudaMemcpy(cells, device, 4, cudaMemcpyDeviceToHost);
  assert(cells[3] == 7);
  assert(cudaStreamQuery(apart) == cudaErrorNotReady && cudaEventQuery(end) == cudaErrorNotReady);

  gate.set_value();
  cudaMemcpy2DAsync(device, 2, "ab", 1, 1, 2, cudaMemcpyHostToDevice, apart);
  cudaStreamSynchronize(apart);
  float milliseconds = 0;
  assert(!cudaEventElapsedTime(&milliseconds, start, end) && milliseconds > 0);
  assert(device[0] == 'a' && device[1] == 7 && device[2] == 'b');
  cudaStreamDestroy(blocking);
  cudaStreamDestroy(apart);
}
"""
ROWS = 4096  # Of rank 0, in the simulated run.


def words(text):
    return " ".join(text.split())


def last_time(report):
    return float(re.findall(r"-> ([\d.]+) µs\)", report)[-1])


def test_the_page_quotes_its_sources():
    plain, overlapped = tutorial.blocks("cpp")
    assert plain in (TUTORIAL / "plain.h").read_text()
    assert overlapped in (TUTORIAL / "overlapped.h").read_text()
    assert tutorial.blocks("python")[0] == (TUTORIAL / "program.py").read_text()


@pytest.fixture(scope="module")
def followed(tmp_path_factory):
    """The folder in which the page's commands ran, and what they printed."""
    need("cmake", "make", "g++", "mpicxx")
    folder = tmp_path_factory.mktemp("host")
    return folder / "docs/cpp", jobs.run(tutorial.command(folder)).stdout


def errors(printed):
    rows = re.findall(r"^([a-z]+) +[\d.]+ \(.*\)  error (\S+)$", printed, re.MULTILINE)
    return {name: float(error) for name, error in rows}


def typed(folder, report):
    typist = Typist(open_source(folder / "runs/sim").header.structure)
    for edit in edits_in(report):
        typist.type_in(edit)
    return typist


@pytest.mark.mpi
@pytest.mark.slow
class TestFollowed:
    def test_the_commands_give_the_right_answer(self, followed):
        folder, printed = followed
        report = json.loads((folder / "runs/jacobi/report.json").read_text())
        assert (report["ranks"], report["backend"], set(report["statuses"])) == (2, "cpu", {"ok"})
        assert not report["called_back"]
        assert list(errors(printed)) == ["plain", "overlapped", "exported"]
        assert all(0 < error < 1e-12 for error in errors(printed).values())

    def test_the_pages_diffs_lead_from_the_plain_step_to_the_overlapped_one(self, followed):
        for name, report in (("plain.h", ""), ("overlapped.h", *tutorial.blocks("text"))):
            lines = typed_cpp.statements(typed(followed[0], report).code, ROWS)
            source = re.sub("//.*", "", (TUTORIAL / name).read_text())
            assert words(" ".join(lines) + " }") in words(source)

    def test_the_edits_of_this_run_gain_as_much_and_are_right_when_typed_in(self, followed):
        """They may differ from the page's, as the search's do from one installation to another."""
        folder, _ = followed
        report = (folder / "runs/sim/report.txt").read_text()
        report = report.partition("\nThe answer\n")[0]
        assert last_time(report) <= 1.05 * last_time(*tutorial.blocks("text"))
        typist = typed(folder, report)
        assert "sweep(rows 1:2) on stream 0" in typist.code
        (folder / "overlapped.h").write_text(typed_cpp.header(typist, ROWS))
        # The same build shows that the check notices a ghost row that is never filled.
        plain = folder / "plain.h"
        plain.write_text(plain.read_text().replace("s.exchange(v, 1,", "// "))
        jobs.run(["cmake", "--build", "build", "--target", "timing"], folder)
        found = errors(jobs.run([*jobs.mpirun(2), "build/timing"], folder, status=1).stdout)
        assert found["overlapped"] < 1e-12 < 1e-3 < found["plain"]

    def test_the_cuda_version_builds(self, followed, tmp_path):
        need("nvcc")
        build = tmp_path / "docs/cpp/build"
        build.mkdir(parents=True)
        shutil.copy(followed[0] / "build/best.hpp", build)
        jobs.run(tutorial.command(tmp_path, gpu=True, only="cmake"))
        assert b".nv_fatbin" in (build / "libjacobi.so").read_bytes()
        assert b"cudaMemcpyAsync\0" in (build / "timing").read_bytes()
        # The description finds its functions in that build too.
        jobs.run([*jobs.DSE, "space", "program.py:jacobi", "-n", 2], build.parent)


@pytest.mark.mpi
@pytest.mark.slow
def test_the_stand_in_orders_the_everyday_calls_as_cuda_does(tmp_path):
    jobs.run([compiled(tmp_path, EVERYDAY_MAIN)])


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

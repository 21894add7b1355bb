import json
import sys
from pathlib import Path

import pytest

from dse.doctor import diagnose, library
from dse.doctor.timing import Timing, timing_problems
from dse.execute.backends.choose import has_gpu
from tests.jobs import DSE, mpirun, run

PATIENT = Path(__file__).with_name("patient.py")


def flowing(text):
    return " ".join(text.split())


def examine(fault, victims="01", claim="claims", ranks=2):
    launcher = mpirun(ranks) if ranks > 1 else []
    return run([*launcher, sys.executable, PATIENT, fault, victims, claim], status=None)


def test_without_mpi_the_rest_is_still_diagnosed():
    pieces = []
    problems = diagnose(None, "cpu", pieces.append)
    text = "".join(pieces)
    assert "pip install mpich" in problems[0]
    assert len(pieces) > 1
    assert max(map(len, text.splitlines())) <= 80
    for words in ("rank 0", "measured on the cpu backend", "clock", "noise", "launch and wait"):
        assert words in text
    assert text.count("PROBLEM") == len(problems)
    assert "wrong answer" not in flowing(text)


@pytest.mark.skipif(has_gpu(), reason="needs a machine whose GPU CuPy cannot use")
def test_a_gpu_that_cupy_cannot_use_is_a_problem(monkeypatch):
    monkeypatch.setattr("dse.execute.backends.choose.has_gpu", lambda: True)
    pieces = []
    problems = diagnose(None, "auto", pieces.append)
    assert "CuPy cannot use a GPU" in problems[1]
    assert "cupy-cuda12x" in problems[1]
    assert "measured on the cpu backend" in "".join(pieces)


def test_a_backend_that_runs_nothing_is_refused():
    assert "'sim'" in run([*DSE, "doctor", "--backend", "sim"], status=2).stderr


@pytest.mark.parametrize(
    ("fault", "fix"),
    [
        ({"tick": 1e-3}, "clock source"),
        ({"noise": 0.3}, "--exclusive"),
        ({"launch": 1e-4}, "CUDA_LAUNCH_BLOCKING"),
    ],
)
def test_each_timing_problem_has_its_fix(fault, fix):
    healthy = Timing(tick=5e-8, launch=5e-6, round_trip=2e-5, noise=0.01)
    assert timing_problems(healthy, "cuda") == []
    [problem] = timing_problems(healthy._replace(**fault), "cuda")
    assert fix in problem


def test_the_sites_mpi_is_told_from_wheels(tmp_path, monkeypatch):
    files = ("own/bin/mpicc", "own/lib/libmpi.so.12", "other/bin/mpicc", "other/pyvenv.cfg")
    for name in (*files, "site/bin/mpicc", "site/lib/libmpi.so.40"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()

    def found(**environment):
        monkeypatch.setattr(library.os, "environ", environment)
        try:
            return library.site_mpi(tmp_path / "own/lib/libmpi.so.12")
        finally:
            monkeypatch.undo()

    assert found(PATH=f"{tmp_path}/own/bin::{tmp_path}/other/bin:{tmp_path}/none") is None
    assert found(LD_LIBRARY_PATH=f"{tmp_path}/own/lib", MPI_HOME=f"{tmp_path}/own") is None
    assert found(PATH=f"{tmp_path}/own/bin:{tmp_path}/site/bin") == f"{tmp_path}/site/bin/mpicc"
    assert found(LD_LIBRARY_PATH=f"{tmp_path}/site/lib").endswith("libmpi.so.40")
    assert found(CRAY_MPICH_DIR="/opt/cray") == "CRAY_MPICH_DIR=/opt/cray"


@pytest.mark.mpi
def test_under_a_launcher_every_rank_is_listed_once(tmp_path):
    text = run([*mpirun(2), *DSE, "doctor", "--backend", "cpu"], MPI_HOME=tmp_path).stdout
    assert [text.count(f"\n  rank {rank} ") for rank in range(3)] == [1, 1, 0]
    assert "Host buffers arrived intact between ranks" in text
    assert max(map(len, text.splitlines())) <= 80
    if "from the Python package" not in flowing(text):
        pytest.skip("the rest needs an MPI wheel")
    assert "wheel hides the site's MPI" in flowing(text)
    assert "pip uninstall" in flowing(text)


@pytest.mark.mpi
def test_a_split_launch_is_a_problem():
    text = run([*DSE, "doctor", "--backend", "cpu"], SLURM_STEP_NUM_TASKS=4).stdout
    assert "PROBLEM: srun started 4 processes" in text


@pytest.mark.mpi
def test_the_command_needs_no_mpi_library(tmp_path):
    result = run([*DSE, "doctor", "--backend", "cpu"], MPI4PY_LIBMPI=tmp_path / "libmpi.so")
    assert "No MPI library could be loaded" in result.stdout


@pytest.mark.mpi
@pytest.mark.parametrize(
    ("how", "verdict", "fix"),
    [
        (("segfault", "01", "claims"), "MPI crashed with SIGSEGV on rank", "--staging all"),
        (("segfault", "1", "silent"), "MPI crashed with SIGSEGV on rank 1", "CUDA-aware MPI"),
        (("segfault", "0", "claims", 1), "SIGSEGV on rank 0", "--staging all"),
        (("hang", "1", "claims"), "MPI hung", "--staging all"),
    ],
)
def test_a_fatal_probe_still_gives_the_whole_diagnosis(how, verdict, fix):
    result = examine(*how)
    assert result.returncode != 0
    assert result.stdout.count("Timing, measured") == 1
    last_problem = flowing(result.stdout).rpartition("PROBLEM:")[2]
    assert verdict in last_problem
    assert fix in last_problem


@pytest.mark.mpi
def test_a_library_that_ends_the_job_leaves_the_fix_on_the_screen():
    result = examine("exit", ranks=1)
    assert result.returncode == 9
    assert "--staging all" in flowing(result.stdout).partition("If the output ends here")[2]


@pytest.mark.mpi
@pytest.mark.parametrize(("fault", "verdict"), [("garble", "wrong contents"), ("raise", "raised")])
def test_a_probe_that_fails_quietly_is_a_problem(fault, verdict):
    result = examine(fault)
    assert result.returncode == 0, result.stderr
    assert verdict in json.loads(result.stderr.splitlines()[-1])[-1]
    assert "staged through pinned memory arrived intact" in result.stdout
    assert "Device buffers arrived" not in result.stdout


@pytest.mark.mpi
def test_a_library_that_does_more_than_it_claims_is_pointed_out():
    result = examine("none", claim="silent")
    assert result.returncode == 0, result.stderr
    assert "Device buffers arrived intact between ranks" in result.stdout
    assert "--staging reductions" in flowing(result.stdout)


@pytest.mark.mpi
def test_a_kind_that_fails_alone_is_named_with_the_staging_that_it_needs():
    problem = json.loads(examine("scatterv", "0", ranks=1).stderr.splitlines()[-1])[-1]
    assert "do not pass through MPI_Scatterv. Pass --staging collectives" in problem

"""Every kind of transfer moves the right data, on both executors, and builds without MPI."""

import json
from pathlib import Path

import numpy as np
import pytest

import dse
from dse import mpi
from dse.core.transfers import KINDS
from dse.measure.sim import SimBench
from dse.model.timeline.platform import Platform
from dse.space.checker import violations
from dse.space.encoding import arrange
from dse.space.generated import GeneratedSpace
from tests import jobs
from tests.execute.cuda.devices import environment_for
from tests.execute.transfers import CASES, build
from tests.measure.benches import open_bench, verdict
from tests.plans import structure_of

WAYS = ("native/none", "python/none", "native/all")


def variables(backend):
    return {"DOUBLE_AWARE_MPI": 1, **environment_for("double")} if backend == "cuda" else {}


@pytest.mark.mpi
@pytest.mark.parametrize(
    ("backend", "ranks"),
    [
        ("cpu", 2),
        pytest.param("cpu", 3, marks=pytest.mark.slow),
        pytest.param("cuda", 2, marks=pytest.mark.slow),
    ],
)
def test_the_answers_are_numpys(backend, ranks):
    ways = (f"{backend}/{way}" for way in WAYS)
    job = jobs.run_ranks(
        ranks, Path(__file__).with_name("job_transfers.py"), *ways, **variables(backend)
    )
    wrong = json.loads(job.stdout)
    assert len(wrong) == len(CASES) * len(WAYS)
    assert {case: buffers for case, buffers in wrong.items() if buffers} == {}
    # MPICH lists the handles that were never freed. Open MPI says that it has no UCX for windows.
    assert [line for line in job.stderr.splitlines() if line.strip() and "UCX" not in line] == []


@pytest.mark.mpi
def test_a_message_whose_count_is_no_int_goes_through_mpi_4_or_is_refused(monkeypatch):
    monkeypatch.setattr("dse.execute.transfers._LARGE_COUNT", 8)
    p = dse.Program("large")
    x, y = p.input("x", np.arange(8.0)), p.buffer("y", 8)
    p.exchange(x, y, to=0, source=0, blocking=True)
    p.expect(y, np.arange(8.0))
    monkeypatch.setattr(mpi.api(), "Get_version", lambda: (4, 0))
    with open_bench("native", p) as (bench, space):
        (call,) = bench.bind(arrange(space)).calls
        assert bench.backend.executor.calls_back(call)
        assert verdict(bench, arrange(space)) == ""
    monkeypatch.setattr(mpi.api(), "Get_version", lambda: (3, 1))
    with (
        open_bench("native", p) as (bench, space),
        pytest.raises(dse.ProgramError, match="A message of 8 elements needs MPI 4"),
    ):
        bench.bind(arrange(space))


def test_every_kind_is_simulated_and_checked_for_deadlock():
    seen = set()
    for case in CASES:
        structure = structure_of(lambda comm, case=case: build(case, comm)[0], 5, {})
        written = arrange(GeneratedSpace(structure, 1))
        assert SimBench(structure, Platform(), 0).seconds(written) > Platform()["latency"]
        problems = " ".join(violations(structure, written._replace(steps=written.steps[::-1])))
        for op in structure.ops:
            if op.kind == "post":
                assert f"can block for ever, because {op.name} comes after it" in problems
                seen.add(op.transfer)
    assert seen == set(KINDS)


@pytest.mark.mpi
@pytest.mark.slow
@pytest.mark.parametrize("backend", ["cpu", "cuda"])
def test_accumulating_priorities_tuples_and_unrolling_together(backend):
    jobs.run_ranks(2, Path(__file__).with_name("job_wider_space.py"), backend, **variables(backend))

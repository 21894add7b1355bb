from types import SimpleNamespace

import numpy as np
import pytest

import dse
from dse import mpi
from dse.exploration.building import _function_and_settings, build_on
from dse.exploration.options import Options


@pytest.mark.parametrize(
    ("given", "on_gpu", "stored", "rows"),
    [
        ({}, False, None, 150_000),
        ({}, True, None, 10_000_000),
        ({"rows": "7"}, True, None, 7),
        ({}, True, {"rows": 150_000}, 150_000),
    ],
)
def test_a_gpu_has_default_sizes_of_its_own_unless_a_run_is_resumed(given, on_gpu, stored, rows):
    earlier = stored and SimpleNamespace(settings=stored)
    assert _function_and_settings(Options("spmv", given), on_gpu, earlier)[2]["rows"] == rows


def total(comm):
    p = dse.Program("total")
    p.wait(p.allreduce(p.input("x", np.ones(1)), p.buffer("y", 1)))
    return p


@pytest.mark.mpi
@pytest.mark.parametrize(
    ("asked", "stored", "used"),
    [("auto", None, "none"), ("auto", "collectives", "collectives"), ("none", "all", "none")],
)
def test_a_resumed_run_keeps_its_staging_unless_another_is_asked_for(asked, stored, used):
    comm = mpi.api().COMM_SELF
    earlier = stored and SimpleNamespace(staging=stored, executor="python")
    built, chosen = build_on(Options(total, backend="cpu", staging=asked), comm, comm, earlier)
    chosen.backend.close()
    assert built.plan.staging == used
    assert any(op.staging for op in built.plan.structure.ops) == (used != "none")

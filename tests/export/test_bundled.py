"""The header of every bundled program builds, with each value of each choice."""

import random
from importlib.metadata import entry_points

import pytest

from dse.export import export
from dse.space.base import draw
from dse.space.encoding import arrange
from dse.space.generated import GeneratedSpace
from tests.export.building import check_with_nvcc, compiled
from tests.export.records import record_of
from tests.plans import plan_without_mpi
from tests.programs.cases import NETWORK, TABLE

SETTINGS = {
    "spmv": {"rows": 50, "tune": True},
    "halo": {"size": 3},
    "cg": {"rows": 40},
    "pipeline": {"window_kib": 4, "max_chunks": 4, "keep": 0.3, "host_share": True},
    "jacobi": {"size": 4},
    "transpose": {"size": 8, "fields": 4},
    "train": NETWORK | {"noise": 0.5},
    "lookup": TABLE,
}


def headers(program, settings, staging):
    plan = plan_without_mpi(program, 3, settings, staging)[0]
    space, rng = GeneratedSpace(plan.structure, 2), random.Random(0)
    choices = [each for each in plan.structure.decisions if each.kind == "choice"]
    schedules = [draw(space, rng) for _ in range(2)] + [
        arrange(space, {each.name: each.values[n % len(each.values)] for each in choices})
        for n in range(max((len(each.values) for each in choices), default=1))
    ]
    record = record_of(plan.structure, schedules, ranks=3, settings=settings, wiring=plan.wiring)
    return "".join(export(record, "cuda", trial) for trial in range(len(schedules)))


@pytest.mark.slow
@pytest.mark.parametrize("staging", ["none", "all"])
def test_all_build_in_one_file(tmp_path, staging):
    programs = entry_points(group="dse.programs")
    source = "".join(headers(each.load(), SETTINGS[each.name], staging) for each in programs)
    for call in ("Ialltoallv", "Iallreduce", "Ibcast", "MPI_Get(a", "WithPriority", "makes 4"):
        assert call in source
    compiled(tmp_path, source, "-c")
    check_with_nvcc(tmp_path)

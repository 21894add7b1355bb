"""Which buffers a schedule is judged by, and what comparing them costs."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import dse
from dse import mpi
from dse.measure.checking.compared import summary
from dse.program.planning.plan import finish
from dse.space.encoding import arrange
from tests.execute.cuda.devices import DEVICES, outcomes
from tests.jobs import run_ranks
from tests.measure.benches import open_bench, verdict
from tests.measure.rivals import double, first_row, rivals, verdicts

pytestmark = pytest.mark.mpi


@pytest.mark.parametrize("dtype", [float, int])
@pytest.mark.parametrize("declared", ["the row", "a named part", "all"])
def test_reading_one_row_hides_none_of_the_others(declared, dtype):
    p = dse.Program("row")
    u = p.input("u", np.arange(100, dtype=dtype).reshape(20, 5))
    v, out = p.buffer("v", (20, 5), dtype), p.buffer("out", 5, dtype)
    p.kernel("op", {"whole": double, "rival": first_row}, reads=u, writes=v)
    read = {"the row": v.part("row", slice(1)), "a named part": v.part("row"), "all": v}[declared]
    p.kernel("pack", lambda v, out: np.copyto(out, v[0]), reads=read, writes=out)
    rival, whole = verdicts(p, "op", "rival", "whole")
    assert "'v'" in rival and "95" in rival and whole == ""


@pytest.mark.parametrize("executor", ["native", pytest.param("python", marks=pytest.mark.slow)])
def test_no_transfer_hides_what_a_rival_skips_on_one_rank(executor):
    found = json.loads(run_ranks(2, Path(__file__).with_name("job_rivals.py"), executor).stdout)
    assert len(found) == 12
    assert {n: each for n, each in found.items() if "differs" not in each[0] or each[1]} == {}


def test_an_alternative_must_leave_the_results_but_may_use_scratch_in_its_own_way():
    p = dse.Program("ways")
    x, (y, z, scratch) = p.input("x", np.arange(8.0)), p.buffers(y=8, z=8, scratch=16)
    for way in p.alternatives("way", ["written", "elsewhere", "fused", "half", "no z"]):
        place = scratch.part(way, slice(8, 16) if way == "elsewhere" else slice(8))
        if way in ("written", "elsewhere"):
            p.copy("stage", x, place)
        if way == "half":
            p.kernel("y", double, reads=x.part("a", slice(4)), writes=y.part("a", slice(4)))
        else:
            p.kernel("y", double, reads=place if way in ("written", "elsewhere") else x, writes=y)
        if way != "no z":
            p.kernel("z", np.negative, reads=x, writes=z)
    *right, half, no_z = verdicts(p, "way", "written", "elsewhere", "fused", "half", "no z")
    assert right == [""] * 3
    assert "'y' differs in 4 of 8" in half and "'z' differs in 8 of 8" in no_z


@pytest.mark.parametrize("read", [False, True])
def test_a_buffer_that_only_an_alternative_has_is_checked_against_its_first_kernel(read, rng):
    p = dse.Program("own")
    x, y = p.input("x", rng.random((9, 4))), p.buffer("y", (1, 4))
    for way in p.alternatives("way", ["direct", "staged"]):
        if way == "staged":
            v = p.buffer("v", x.shape)
            kernels = {"whole": double, "rival": first_row, "sum": lambda x, v: np.add(x, x, v)}
            p.kernel("op", kernels, reads=x, writes=v)
        if way == "staged" and read:
            p.copy("y", v.part("row", slice(1)), y)
        else:
            p.kernel("y", first_row, reads=x, writes=y)
    with open_bench("python", p) as (bench, space):
        tried = (arrange(space, {"way": "staged", "op": op}) for op in ("rival", "sum", "whole"))
        rival, *right = (verdict(bench, schedule) for schedule in tried)
    assert "'v' differs in 32 of 36" in rival and right == ["", ""]


def with_norm(between, word=False):
    """The two forms of `step` leave different values in y, of the same norm."""
    p = dse.Program("norm")
    x, (y, z, norm) = p.input("x", np.arange(1.0, 9)), p.buffers(y=8, z=8, norm=1)
    ways = {"whole": double, "rival": lambda x, y: double(x[::-1], y)}
    if between == "alternatives":
        for way in p.alternatives("step", ways):
            p.kernel(way, ways[way], reads=x, writes=y)
    else:
        p.kernel("step", ways, reads=x, writes=y)
    p.kernel("norm", lambda y, norm: norm.fill(y @ y), reads=y, writes=norm)
    if between == "rivals, overwritten":
        p.kernel("reuse", np.negative, reads=x, writes=y)
    p.kernel("other", np.negative, reads=x, writes=z)
    p.expect(z, -np.arange(1.0, 9))
    if word:
        p.workspace(y)
    return p


@pytest.mark.parametrize("between", ["rivals", "alternatives", "rivals, overwritten"])
def test_neither_a_reader_nor_an_expect_hides_a_buffer_but_the_users_word_does(between):
    rival, whole = verdicts(with_norm(between), "step", "rival", "whole")
    assert "'y' differs in 8 of 8" in rival and "workspace()" in rival and whole == ""
    assert verdicts(with_norm(between, word=True), "step", "rival", "whole") == ["", ""]


def test_an_expect_of_a_part_leaves_the_rest_checked(rng):
    p, x = dse.Program("part"), rng.random((9, 4))
    y = p.buffer("y", x.shape)
    p.kernel("op", {"whole": double, "rival": first_row}, reads=p.input("x", x), writes=y)
    p.expect(y.part("row", slice(1)), 2 * x[:1])
    assert "'y' differs in 32 of 36" in verdicts(p, "op", "rival")[0]


def test_the_summary_names_what_is_compared_with_what():
    plan = finish(with_norm("rivals", word=True))
    line = summary(plan, mpi.api().COMM_SELF)
    assert "z against the given reference; norm against the program as written" in line
    assert line.endswith("Workspace, not compared: y.")


def test_the_applications_own_result_may_be_both_the_memory_and_the_reference(rng):
    p, x = dse.Program("own"), rng.random((9, 4))
    y = p.borrow("y", result := 2 * x, scratch=True)
    p.kernel("op", {"whole": double, "rival": first_row}, reads=p.input("x", x), writes=y)
    p.expect(y, result)
    rival, whole = verdicts(p, "op", "rival", "whole")
    assert "32 of 36" in rival and whole == ""


def test_checks_keep_no_more_memory_as_trials_go_on(rng):
    x, noise = rng.random(50_000), iter(range(1000))

    def unsteady(x, y):
        np.multiply(x, 2 + next(noise) * 1e-15, out=y)

    with open_bench("python", rivals(x, double, unsteady)) as (bench, space):
        assert verdict(bench, arrange(space)) == ""
        tracemalloc.start()
        assert not any(verdict(bench, arrange(space, {"op": "rival"})) for _ in range(20))
        kept, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert kept < x.nbytes and peak < 8 * x.nbytes


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
def test_on_cuda_only_an_answer_in_doubt_is_downloaded(device):
    found = outcomes(device, "tests.measure.job_downloads")
    assert found["steady"] == found["unsteady"] == [["", 8]] * 2
    assert "'z' differs in 4,096 of 4,096" in found["off"][0][0]

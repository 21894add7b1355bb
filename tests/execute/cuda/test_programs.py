"""Every bundled program on the real backend code, under MPI on two ranks."""

from importlib.metadata import entry_points

import numpy as np
import pytest

from tests.execute.cuda.devices import DEVICES, outcomes
from tests.execute.cuda.double.kernels import kernels_in
from tests.execute.cuda.ranks import CASES
from tests.jobs import ROOT

pytestmark = [pytest.mark.mpi, pytest.mark.slow]


@pytest.fixture(scope="module", params=DEVICES)
def device(request):
    return request.param


@pytest.fixture(scope="module", params=["all", "none"], ids=["staged", "direct"])
def staging(request):
    return request.param


@pytest.fixture(scope="module")
def ran(device, staging):
    # With staging, the double's memory crashes any MPI call that is given it.
    aware = {"DOUBLE_AWARE_MPI": 1} if (device, staging) == ("double", "none") else {}
    found = outcomes(device, "tests.execute.cuda.job_programs", STAGING=staging, **aware)
    if "unsupported" in found:
        pytest.skip("this MPI does not take device buffers")
    return found


def test_the_cases_cover_every_bundled_program():
    entries = entry_points(group="dse.programs")
    bundled = {entry.name for entry in entries if entry.value.startswith("dse.")}
    assert {name for name, _ in CASES.values()} == bundled


@pytest.mark.parametrize("case", CASES)
def test_random_schedules_give_the_reference_answer(ran, case):
    for rank in ran[case]:
        assert set(rank["problems"]) == {""}
        status, message, seconds = rank["timed"]
        assert (status, message) == ("ok", "")
        assert seconds > 0


@pytest.mark.parametrize("case", CASES)
def test_both_executors_give_the_same_answers(ran, case):
    native, python = ran[case][0]["answers"]
    # Atomic additions come in any order, and cuSPARSE does not repeat itself bit for bit.
    rounding = 1e-12 * np.nanmax(np.abs([0, *python])) if case.startswith(("cg", "spmv")) else 0
    assert native == pytest.approx(python, rel=0, abs=rounding, nan_ok=True)  # Unwritten cells.


def test_only_cusparse_and_the_pipelines_host_ops_call_python(ran):
    assert ran["spmv"][0]["called back"] == ["y_local", "y_remote"]
    for case in ("halo", "jacobi", "transpose", "train", "lookup"):
        assert ran[case][0]["called back"] == []
    assert {"read_0", "add_up"} <= set(ran["pipeline"][0]["called back"])


def test_copies_are_ops_only_with_staging(ran, staging):
    assert ran["spmv"][0]["copies"] == {"all": 2, "none": 0}[staging]


def test_every_product_and_block_size_ran(ran):
    made = ran["spmv"][0]["decisions"]
    for op in ("y_local", "y_remote"):
        assert {each[op] for each in made} == {"thread", "warp", "cuSPARSE"}
    assert {32, 1024} & {each.get("block size") for each in made}


def test_nothing_is_allocated_or_compiled_inside_the_timer(ran):
    assert {case: rank["slow calls"] for case in CASES for rank in ran[case]} == {
        case: {} for case in CASES
    }


@pytest.mark.parametrize("case", ["spmv", "halo", "cg", "pipeline"])
def test_a_trace_shows_each_op_on_its_stream(ran, case):
    spans, streams = ran[case][0]["spans"], ran[case][0]["streams"]
    assert all(0 <= span["start"] <= span["end"] for span in spans)
    shown = {(span["label"], span["lane"]) for span in spans}
    for op, stream in streams.items():
        assert (op, "host" if stream is None else f"stream {stream}") in shown
    assert any(span["critical"] for span in spans)


def test_every_bundled_kernel_took_part_in_a_right_answer():
    launched = outcomes("double", "tests.execute.cuda.job_programs", STAGING="all")["launches"][0]
    sources = list(ROOT.glob("programs/*/kernels.cu"))
    assert len(sources) == len({name for name, _ in CASES.values()})
    for source in sources:
        assert kernels_in(source.read_text()).keys() <= launched.keys(), source

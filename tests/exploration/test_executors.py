import json

import pytest

from dse.errors import STOPPED
from tests.exploration.runs import explore, lines, snapshot
from tests.jobs import mpirun, run

pytestmark = pytest.mark.mpi


def report(folder):
    return json.loads((folder / "report.json").read_text())


def test_the_report_names_the_ops_that_were_called_back(tmp_path):
    result = run(explore("trap", tmp_path, "--budget", 2, ops="ab"))
    assert report(tmp_path)["executor"] == "native"
    assert set(report(tmp_path)["called_back"]) == {"a", "b", "gather"}
    assert "Python was called back for" in result.stdout


@pytest.mark.slow
def test_a_run_resumes_on_the_executor_that_it_began_with(tmp_path):
    run(explore("trap", tmp_path, "--budget", 2, "--executor", "python"))
    before = snapshot(tmp_path)
    refusal = run(explore("trap", tmp_path, "--executor", "native"), status=2).stderr
    assert "the executor was python and is now native" in refusal
    assert snapshot(tmp_path) == before
    run(explore("trap", tmp_path, "--budget", 3))
    assert (report(tmp_path)["executor"], report(tmp_path)["called_back"]) == ("python", [])
    assert len(lines(tmp_path, "trial")) == 3


@pytest.mark.slow
def test_a_hang_in_compiled_code_is_caught_and_named(tmp_path):
    run(explore("spins", tmp_path, "--hang-timeout", 2), status=STOPPED)
    (trial,) = lines(tmp_path, "trial")
    assert trial["status"] == "timeout"
    assert "step 1 (spin)" in trial["message"]


@pytest.mark.slow
@pytest.mark.parametrize(("groups", "level"), [(1, "funneled"), (2, "serialized")])
def test_no_thread_is_at_mpi_beside_a_sample_and_the_level_is_the_lowest(tmp_path, groups, level):
    result = run([*mpirun(2), *explore("alone_with_mpi", tmp_path, "--groups", groups)])
    assert result.stdout.count(f"[{level}]") == 2
    assert [trial["status"] for trial in lines(tmp_path, "trial")] == ["ok"] * 24

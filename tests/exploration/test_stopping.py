import json
import os
import signal
import time

import pytest

from tests.exploration.runs import explore, lines, order, ranks_of, wait_for
from tests.exploration.subjects import TRAP
from tests.jobs import DSE, finish, mpirun, run, start

pytestmark = pytest.mark.mpi


def assert_stopped(folder, result, reason):
    assert result.returncode == 75, result.stderr
    (end,) = lines(folder, "end")
    assert (end["reason"], reason in end["detail"]) == ("stopped", True)
    report = json.loads((folder / "report.json").read_text())
    assert report["schedules_measured"] == len(lines(folder, "trial")) < 700
    assert "Design rules" in result.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "target"),
    [("SIGTERM", "dse"), ("SIGINT", "dse"), ("SIGUSR1", "rank 0"), ("SIGUSR2", "rank 1")],
)
def test_a_signal_to_any_process_stops_all_ranks_in_order(tmp_path, number, target):
    folder = tmp_path / "run"
    job = start(explore("sleeper", folder, "-n", 2, "--budget", 700))
    try:
        wait_for(lambda: len(lines(folder, "trial")) >= 2, job)
        if number == "SIGTERM":
            going = json.loads(run([*DSE, "report", folder, "--format", "json"]).stdout)
            assert going["schedules_measured"] >= 2
    finally:
        pid = job.pid if target == "dse" else ranks_of(job)[int(target[-1])]
        os.kill(pid, getattr(signal, number))
    result = finish(job)
    assert_stopped(folder, result, "was received")
    assert (f"passing {number} on" in result.stderr) == (target == "dse")


def test_the_time_limit_stops_the_run(tmp_path):
    folder = tmp_path / "run"
    command = explore("overruns", folder, "--time-limit", "01:00:00", folder=folder, leap=3600)
    assert_stopped(folder, run([*mpirun(2), *command], status=None), "time limit")
    assert len(lines(folder, "trial")) == 1


def test_the_run_stops_before_the_allocation_ends(tmp_path):
    folder = tmp_path / "run"
    slurm = {"SLURM_JOB_ID": 1, "SLURM_JOB_END_TIME": int(time.time()) + 3600, "PATH": tmp_path}
    # The leap ends inside the two minutes that are kept for the report.
    result = run(explore("overruns", folder, folder=folder, leap=3481), status=None, **slurm)
    assert_stopped(folder, result, "allocation")
    assert len(lines(folder, "trial")) == 1


@pytest.mark.slow
def test_a_stop_is_not_held_up_by_a_stuck_schedule_which_is_tried_again(tmp_path):
    folder, marker = tmp_path / "run", tmp_path / "stuck"
    command = explore("trap", folder, action="hang", marker=marker)
    job = start(command)
    try:
        wait_for(marker.exists, job)
    finally:
        job.terminate()
    assert_stopped(folder, finish(job), "SIGTERM")
    assert TRAP not in [order(trial)[:3] for trial in lines(folder, "trial")]
    run([*command, "--hang-timeout", 3], status=75)
    assert [order(begun)[:3] for begun in lines(folder, "start")][-2:] == [TRAP, TRAP]


def test_the_time_limit_holds_while_the_program_is_being_built(tmp_path):
    result = run(explore("never_built", tmp_path / "run", "--time-limit", 1), status=75)
    assert "while building the program" in result.stderr

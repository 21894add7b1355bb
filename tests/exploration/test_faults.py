import json
import os
import signal
import time
from types import SimpleNamespace

import pytest

from dse.cluster.stop import Stop
from dse.exploration.faults.watchdog import Watchdog
from dse.measure.heartbeat import Heartbeat
from tests.exploration.runs import explore, lines, order, ranks_of, wait_for
from tests.exploration.subjects import TRAP
from tests.jobs import finish, mpirun, run, start

pytestmark = pytest.mark.mpi


def the_trap(folder):
    trials = lines(folder, "trial")
    assert len({order(trial) for trial in trials}) == len(trials) == 6
    (trapped,) = [trial for trial in trials if trial["status"] != "ok"]
    assert order(trapped)[:3] == TRAP
    assert trapped["seconds"] is None
    return trapped


@pytest.mark.slow
def test_a_hang_inside_an_mpi_wait_is_named_recorded_and_skipped(tmp_path):
    folder, hang = tmp_path / "run", {"action": "hang", "victim": 1, "marker": tmp_path / "stuck"}
    result = run(explore("trap", folder, "-n", 2, "--hang-timeout", 3, **hang))
    trapped = the_trap(folder)
    assert trapped["status"] == "timeout"
    assert "Rank 0 made no progress" in trapped["message"]
    assert "step 7 (wait_recv)" in trapped["message"]
    assert "step 4 (gather)" in trapped["message"]
    assert "1. c\n  2. a\n  3. b" in result.stderr
    assert len(lines(folder, "part")) == 2


def test_only_the_time_since_the_last_progress_counts_as_a_hang(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now, process_time=lambda: clock.now)
    monkeypatch.setattr("dse.exploration.faults.watchdog.time", clock)
    monkeypatch.setattr("dse.measure.heartbeat.time", clock)
    heartbeat = Heartbeat()
    watchdog = Watchdog(SimpleNamespace(rank=0), heartbeat, Stop(False), limit=3, search=None)

    def alarm_after(seconds):
        clock.now += seconds
        return watchdog._own_alarm()

    for _ in range(3):
        heartbeat.beat("working")
        assert alarm_after(2) is None
    assert alarm_after(2).text == "no progress for 4 s, working"
    heartbeat.rest()
    assert alarm_after(100) is None


@pytest.mark.slow
def test_a_suspended_job_has_not_hung(tmp_path):
    folder, marker = tmp_path / "run", tmp_path / "dozing"
    job = start([*mpirun(2), *explore("dozes", folder, "--hang-timeout", 4, marker=marker)])
    wait_for(marker.exists, job)
    ranks = ranks_of(job)
    try:
        for pid in ranks:
            os.kill(pid, signal.SIGSTOP)
        time.sleep(5)
        marker.with_name("awake").touch()
    finally:
        for pid in ranks:
            os.kill(pid, signal.SIGCONT)
    result = finish(job)
    assert result.returncode == 0, result.stderr
    assert [trial["status"] for trial in lines(folder, "trial")] == ["ok"] * 6


@pytest.mark.slow
def test_an_exception_on_one_rank_ends_the_job_and_twice_fails_the_schedule(tmp_path):
    command = [*mpirun(2), *explore("trap", tmp_path, action="raise", victim=1)]
    for _ in range(2):
        result = run(command, status=None)
        assert result.returncode not in (0, 2, 75)
        assert "Rank 1 raised" in result.stderr
        assert 'raise ZeroDivisionError("the trap was sprung")' in result.stderr
        assert all(trial["status"] == "ok" for trial in lines(tmp_path, "trial"))
    run(command)
    trapped = the_trap(tmp_path)
    assert trapped["status"] == "failed"
    assert "the trap was sprung" in trapped["message"]


@pytest.mark.slow
def test_dse_relaunches_past_a_segmentation_fault(tmp_path):
    result = run(explore("trap", tmp_path, "-n", 2, action="segfault"))
    assert "crashed the job twice" in the_trap(tmp_path)["message"]
    assert result.stderr.count("launching it again") == 2


@pytest.mark.slow
def test_dse_gives_up_with_the_cause_when_every_schedule_crashes(tmp_path):
    command = explore("trap", tmp_path, "-n", 1, "--budget", 2, action="raise", always=True)
    result = run(command, status=1)
    assert "the trap was sprung" in result.stderr.partition("No schedule works")[2]
    assert [trial["status"] for trial in lines(tmp_path, "trial")] == ["failed"] * 2


def test_a_wrong_answer_is_shown_and_never_ranked(tmp_path):
    result = run([*mpirun(2), *explore("trap", tmp_path, action="wrong", victim=1)])
    trapped = the_trap(tmp_path)
    assert trapped["status"] == "wrong"
    assert "On rank 0: 'into' differs" in trapped["message"]
    assert "wrong" in result.stdout[:800].lower()
    number = lines(tmp_path, "trial").index(trapped)
    assert number not in {retime["trial"] for retime in lines(tmp_path, "retime")}
    assert json.loads((tmp_path / "report.json").read_text())["best"]["seconds"] > 0


def test_a_set_up_error_on_one_rank_gives_one_message_and_status_2(tmp_path):
    result = run([*mpirun(2), *explore("fails_in_set_up", tmp_path / "run")], status=2)
    assert result.stderr.count("np.zeros(3).reshape(2)") == 1
    assert "loader.py" not in result.stderr
    assert not (tmp_path / "run").exists()


def test_a_stall_that_ends_blames_no_other_schedule(tmp_path):
    run(explore("stalls", tmp_path, "--hang-timeout", 2), status=75)
    (trial,) = lines(tmp_path, "trial")
    assert trial["status"] == "timeout"
    assert "step 6 (gather)" in trial["message"]


@pytest.mark.slow
def test_a_play_off_that_keeps_hanging_is_left_out(tmp_path):
    result = run(explore("hangs_in_the_play_off", tmp_path, "-n", 1, "--hang-timeout", 2))
    assert "step 2 (hang)" in result.stderr
    assert "the play-off hung or crashed the job twice" in result.stderr
    assert "Design rules" in result.stdout


def test_an_op_that_exits_is_a_crash_and_no_success(tmp_path):
    result = run(explore("trap", tmp_path, action="exit", always=True), status=1)
    assert "SystemExit" in result.stderr

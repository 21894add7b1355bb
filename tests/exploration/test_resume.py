import json
import random
import time

import pytest

from tests.exploration.runs import explore, kill, lines, order, ranks_of, snapshot, wait_for
from tests.jobs import mpirun, run, start

pytestmark = pytest.mark.mpi


@pytest.mark.slow
def test_twenty_kills_lose_and_repeat_nothing(tmp_path):
    folder, rng = tmp_path / "run", random.Random(4)
    command = explore("trap", folder, strategy="mcts-coverage", ops="abcdefg")
    kept = []
    for _ in range(20):
        parts = len(lines(folder, "part"))
        job = start([*mpirun(2), *command, "--budget", 5000])
        try:
            moment = rng.choice(["start-up", "opening", "search", "search", "search"])
            if moment == "start-up":
                wait_for(lambda job=job: len(ranks_of(job)) == 2, job)
            elif moment == "opening":
                wait_for(lambda parts=parts: len(lines(folder, "part")) > parts, job)
            else:
                wait_for(lambda kept=kept: len(lines(folder, "trial")) > len(kept), job)
            time.sleep(rng.uniform(0, 0.4 if moment == "start-up" else 0.02))
        finally:
            kill(rng.choice([job.pid, *ranks_of(job)]), job)
        trials = lines(folder, "trial")
        assert trials[: len(kept)] == kept
        kept = trials
    assert kept
    budget = len(kept) + 3
    run([*mpirun(2), *command, "--budget", budget])
    trials = lines(folder, "trial")
    assert trials[: len(kept)] == kept
    assert len(trials) == len({order(trial) for trial in trials}) == budget
    assert {order(begun) for begun in lines(folder, "start")} == {order(t) for t in trials}
    assert json.loads((folder / "report.json").read_text())["schedules_measured"] == budget


@pytest.mark.slow
def test_a_live_writer_is_respected_and_a_killed_dse_takes_its_job_along(tmp_path):
    folder = tmp_path / "run"
    command = explore("sleeper", folder, "-n", 1, seconds=0.01)
    job = start([*command, "--budget", 700])
    try:
        wait_for(lambda: lines(folder, "trial"), job)
        assert "is writing to" in run([*command, "--budget", 700], status=2).stderr
        assert len(lines(folder, "part")) == 1
    finally:
        kill(job.pid, job)
    count = len(lines(folder, "trial")) + 1
    run([*command, "--budget", count])
    assert len(lines(folder, "trial")) == count


@pytest.mark.slow
def test_a_full_disk_stops_the_run_and_loses_nothing(tmp_path):
    folder = tmp_path / "run"
    # The limit is set from inside the program, since MPI needs large files of its own to start.
    program = tmp_path / "cramped.py"
    program.write_text(
        "import os, resource\n"
        "from tests.exploration.subjects import sleeper\n"
        "if 'CRAMPED' in os.environ:\n"
        "    resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))\n"
    )
    budget = 20  # So many lines overflow the limit, however few samples they hold.
    command = explore("sleeper", folder, "--budget", budget)
    command[command.index("explore") + 1] = f"{program}:sleeper"
    result = run(command, status=75, CRAMPED=1, PYTHONDONTWRITEBYTECODE=1)
    assert "cannot be written" in result.stderr
    assert (folder / "trials.jsonl").read_bytes().endswith(b"\n")
    kept = lines(folder, "trial")
    assert 0 < len(kept) < budget
    run(command)
    trials = lines(folder, "trial")
    assert trials[: len(kept)] == kept
    assert [trial["status"] for trial in trials] == ["ok"] * budget


@pytest.mark.slow
def test_a_resume_checks_the_ranks_and_says_when_the_machine_has_changed(tmp_path):
    folder = tmp_path / "run"
    run(explore("sleeper", folder, "--budget", 3))
    before = snapshot(folder)
    refused = run([*mpirun(2), *explore("sleeper", folder, "--budget", 3)], status=2)
    assert refused.stderr.count("the rank count was 1 and is now 2") == 1
    assert snapshot(folder) == before

    # With the journal cut at its last start, all that is left to do is to try that trial again.
    journal = folder / "trials.jsonl"
    text = journal.read_text()
    journal.write_text(text[: text.rindex('{"kind":"trial"')])
    resumed = run(explore("sleeper", folder, "--budget", 3), SLOWDOWN=6)
    assert "disagree" in resumed.stderr
    assert "disagree" in resumed.stdout
    assert len(lines(folder, "trial")) == 3

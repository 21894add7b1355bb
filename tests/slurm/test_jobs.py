"""The shipped scripts, unchanged, under a real Slurm. tests/slurm/run.sh starts it."""

import json
import os
import re
import sys
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

from tests.jobs import DSE, ROOT, run

pytestmark = [pytest.mark.slurm, pytest.mark.mpi]

NAPPING = f"{Path(__file__).with_name('napping.py')}:napping"
BUDGET = 40
SCRIPTS = {"srun": "explore.sbatch", "mpirun": "explore-mpirun.sbatch"}
QUICK = ("--backend", "cpu", "--strategy", "random")
SLOW = ("--set", "first_nap=1")  # The budget would take over three minutes.


@cache
def mpi_plugin():
    library = run([sys.executable, "-c", "from dse import mpi; print(mpi.library())"]).stdout
    return "pmix" if "Open MPI" in library else "pmi2"


@dataclass
class Job:
    id: str
    folder: Path

    @property
    def log(self):
        return "".join(path.read_text() for path in sorted(self.folder.glob("slurm-*.out")))

    def tasks(self):
        lines = run(["scontrol", "--oneliner", "show", "job", self.id]).stdout.splitlines()
        return [dict(re.findall(r"(\w+)=(\S*)", line)) for line in lines]

    def limit(self, minutes):
        run(["scontrol", "update", f"JobId={self.id}", f"TimeLimit={minutes}"])

    def until(self, condition):
        deadline = time.monotonic() + 300
        while not condition():
            assert time.monotonic() < deadline, f"{self.tasks()}\n{self.log}"
            time.sleep(0.5)

    def has_ended(self):
        ends = ("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT")
        return all(task["JobState"] in ends for task in self.tasks())

    def outcomes(self):
        """Each task's state, exit status and restarts, once all have ended."""
        self.until(self.has_ended)
        return [(t["JobState"], t["ExitCode"], int(t["Restarts"])) for t in self.tasks()]

    def lines(self, kind, run_folder="run"):
        journal = self.folder / run_folder / "trials.jsonl"
        whole = journal.read_text().split("\n")[:-1] if journal.exists() else []
        return [line for line in map(json.loads, whole) if line["kind"] == kind]

    def report(self, run_folder="run"):
        return json.loads((self.folder / run_folder / "report.json").read_text())

    def await_trial(self):
        self.until(lambda: self.lines("trial") or self.has_ended())
        assert self.lines("trial"), self.log
        return self


def submit(folder, script, arguments, options=(), plugin=None):
    if not os.environ.get("DSE_PRIVATE_SLURM"):
        pytest.fail("These tests submit jobs, so they run only under tests/slurm/run.sh.")
    command = ["sbatch", "--parsable", "--ntasks-per-node=2", *options, ROOT / "slurm" / script]
    answer = run([*command, *arguments], cwd=folder, SLURM_MPI_TYPE=plugin or mpi_plugin())
    return Job(answer.stdout.strip(), folder)


def explore(folder, launcher, *arguments, budget=BUDGET, **how):
    arguments = [NAPPING, *QUICK, "--budget", budget, "--out", "run", *arguments]
    return submit(folder, SCRIPTS[launcher], arguments, **how)


def assert_finished_in_two_parts(job, budget=BUDGET):
    assert job.outcomes() == [("COMPLETED", "0:0", 1)], job.log
    trials = job.lines("trial")
    schedules = {json.dumps(trial["steps"]) for trial in trials}
    assert len(trials) == len(schedules) == job.report()["schedules_measured"] == budget
    assert {trial["part"] for trial in trials} == {0, 1}
    # Nothing that was begun was dropped.
    assert {json.dumps(start["steps"]) for start in job.lines("start")} == schedules
    assert job.lines("end")[-1]["reason"] == "budget"
    assert job.report()["ranks"] == 2


def assert_stopped_and_resumed(job, reason):
    assert_finished_in_two_parts(job)
    first_end = job.lines("end")[0]
    assert (first_end["part"], first_end["reason"]) == (0, "stopped")
    assert reason in first_end["detail"]
    assert {trial["status"] for trial in job.lines("trial")} == {"ok"}


@pytest.fixture(scope="module", autouse=True)
def unwarned_job(tmp_path_factory):
    """Slurm counts in minutes, so this starts first and naps while the other tests run."""
    options = ["--time=2", "--signal=URG@1"]  # SIGURG is ignored.
    job = explore(tmp_path_factory.mktemp("unwarned"), "srun", *SLOW, options=options)
    job.await_trial()  # Its clock is running, so it has the cores to itself until then.
    job.limit(30)  # dse has read the first limit. Once requeued, the job must not be hurried.
    return job


def test_slurms_warning_stops_a_job_which_is_requeued_until_done(tmp_path_factory):
    jobs = [explore(tmp_path_factory.mktemp(name), name, *SLOW) for name in SCRIPTS]
    # However slowly the jobs started, their end is now 1 to 2 minutes off, and the warning due.
    for job in jobs:
        _, minutes, _ = job.await_trial().tasks()[0]["RunTime"].split(":")
        job.limit(int(minutes) + 2)
    for job in jobs:
        job.until(lambda job=job: job.lines("interrupt") or job.has_ended())
        job.limit(30)
    for job in jobs:
        assert_stopped_and_resumed(job, "SIGUSR1")


def test_the_array_explores_each_size(tmp_path):
    job = submit(tmp_path, "sizes.sbatch", [*QUICK, "--budget", 4], ["--array=0-1%1"])
    assert job.outcomes() == [("COMPLETED", "0:0", 0)] * 2, job.log
    for rows in (15_000, 150_000):
        folder = f"runs/spmv-{rows}"
        assert [trial["status"] for trial in job.lines("trial", folder)] == ["ok"] * 4
        assert job.report(folder)["ranks"] == 2
        assert json.loads((tmp_path / folder / "run.json").read_text())["settings"]["rows"] == rows


def test_a_split_launch_is_refused_and_not_requeued(tmp_path):
    job = explore(tmp_path, "srun", plugin="none")
    assert job.outcomes() == [("FAILED", "2:0", 0)], job.log
    assert f"srun --mpi={mpi_plugin()}" in " ".join(job.log.split())
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("launcher", SCRIPTS)
def test_bad_input_is_not_requeued(tmp_path, launcher):
    job = explore(tmp_path, launcher, "--set", "first_nip=1")
    assert job.outcomes() == [("FAILED", "2:0", 0)], job.log
    assert "first_nip" in job.log


def test_the_doctor_joins_a_job_under_srun(tmp_path):
    command = ["srun", f"--mpi={mpi_plugin()}", "-n", 2, *DSE, "doctor", "--backend", "cpu"]
    text = run(command, cwd=tmp_path, status=None).stdout
    assert text.count("rank 1 ") == 1
    assert "arrived intact between ranks" in text


def test_a_cancelled_job_stays_cancelled_and_can_be_reported(tmp_path):
    job = explore(tmp_path, "srun", *SLOW).await_trial()
    run(["scancel", job.id])
    [(state, _, restarts)] = job.outcomes()
    assert (state, restarts) == ("CANCELLED", 0)
    report = json.loads(run([*DSE, "report", tmp_path / "run", "--format", "json"]).stdout)
    assert 0 < report["schedules_measured"] == len(job.lines("trial")) < BUDGET


def test_a_crash_and_a_hang_are_requeued(tmp_path_factory):
    crashing = explore(
        tmp_path_factory.mktemp("crash"), "mpirun", "--set", "fault=segfault", budget=8
    )
    hanging = explore(
        tmp_path_factory.mktemp("hang"),
        "srun",
        "--set",
        "fault=hang",
        "--hang-timeout",
        15,
        budget=8,
    )
    for job, failures in ((crashing, []), (hanging, ["timeout"])):
        assert_finished_in_two_parts(job, budget=8)
        assert [t["status"] for t in job.lines("trial") if t["status"] != "ok"] == failures


def test_with_no_warning_a_job_stops_before_its_allocation_ends(unwarned_job):
    assert_stopped_and_resumed(unwarned_job, "allocation")

"""What the batch scripts do with each exit status, against stand-ins for Slurm's commands."""

import os
import re
import signal
from pathlib import Path

import pytest

from tests.exploration.runs import wait_for
from tests.jobs import ROOT, finish, start

SCRIPTS = {"explore.sbatch": "7", "explore-mpirun.sbatch": "7", "sizes.sbatch": "5_1"}


def begin(folder, script, launcher, *arguments, **environment):
    bodies = {"srun": launcher, "mpirun": launcher, "scontrol": 'echo "$@" >requeued'}
    for name, body in bodies.items():
        (folder / name).write_text(f"#!/bin/bash\n{body}\n")
        (folder / name).chmod(0o755)
    slurm = {"SLURM_JOB_ID": 7, "SLURM_ARRAY_JOB_ID": 5, "SLURM_ARRAY_TASK_ID": 1} | environment
    command = ["bash", ROOT / "slurm" / script, *arguments]
    return start(command, folder, PATH=f"{folder}{os.pathsep}{os.environ['PATH']}", **slurm)


@pytest.mark.parametrize("script", SCRIPTS)
@pytest.mark.parametrize(
    ("status", "restarts", "requeued"),
    [(0, "", False), (2, "", False), (75, "", True), (139, 19, True), (75, 20, False)],
)
def test_only_a_resumable_run_is_requeued_and_not_for_ever(
    tmp_path, script, status, restarts, requeued
):
    job = begin(tmp_path, script, f"exit {status}", SLURM_RESTART_COUNT=restarts)
    assert finish(job).returncode == status
    calls = [path.read_text() for path in tmp_path.glob("requeued")]
    assert calls == [f"requeue {SCRIPTS[script]}\n"] * requeued


@pytest.mark.parametrize("script", SCRIPTS)
def test_arguments_reach_dse_as_typed(tmp_path, script):
    awkward = ["--set", "matrix=my $HOME/*.mtx"]
    result = finish(begin(tmp_path, script, 'printf "%s\\n" "$@"', *awkward))
    assert result.stdout.splitlines()[-2:] == awkward


def catches(process, number):
    mask = re.search(r"SigCgt:\s*(\w+)", Path(f"/proc/{process.pid}/status").read_text())[1]
    return int(mask, 16) >> (number - 1) & 1


def test_the_mpirun_script_passes_the_warning_on_and_waits_for_the_report(tmp_path):
    launcher = (
        "trap 'sleep 0.2; touch reported; exit 75' USR1; touch ready\n"
        "for _ in {1..6000}; do sleep 0.05; done"
    )
    job = begin(tmp_path, "explore-mpirun.sbatch", launcher)
    wait_for(lambda: (tmp_path / "ready").exists() and catches(job, signal.SIGUSR1), job)
    job.send_signal(signal.SIGUSR1)
    assert finish(job).returncode == 75
    assert (tmp_path / "reported").stat().st_mtime_ns <= (tmp_path / "requeued").stat().st_mtime_ns


def test_an_array_index_with_no_size_is_refused(tmp_path):
    result = finish(begin(tmp_path, "sizes.sbatch", "touch launched", SLURM_ARRAY_TASK_ID=3))
    assert "no size for this index" in result.stderr
    assert not (tmp_path / "launched").exists()
    assert not (tmp_path / "requeued").exists()

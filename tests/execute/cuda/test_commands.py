"""Whole commands on the cuda backend, with two ranks that share one card."""

import json
import os

import pytest

from tests import jobs
from tests.execute.cuda.devices import DEVICES, DOUBLE_LOADS, environment_for

pytestmark = pytest.mark.mpi


@pytest.fixture(params=DEVICES)
def device(request):
    return request.param


@pytest.fixture
def one_card(device):
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    return {**environment_for(device), **DOUBLE_LOADS, "CUDA_VISIBLE_DEVICES": first}


@pytest.mark.slow
def test_an_exploration(one_card, tmp_path):
    run = tmp_path / "run"
    search = ["--strategy", "random", "--budget", 6, "--seed", 1]
    settings = ["--set", "rows=200", "--set", "tune=true"]
    command = [*jobs.mpirun(2), *jobs.DSE, "explore", "spmv", "--backend", "cuda", "--out", run]
    result = jobs.run([*command, *search, *settings], **one_card)

    assert "measured on the cuda backend" in " ".join(result.stdout.split())
    assert "share the GPU" in " ".join((result.stdout + result.stderr).split())
    report = json.loads((run / "report.json").read_text())
    assert (report["backend"], report["ranks"], report["schedules_measured"]) == ("cuda", 2, 6)
    lines = [json.loads(line) for line in (run / "trials.jsonl").read_text().splitlines()]
    trials = [line for line in lines if line["kind"] == "trial"]
    assert [(trial["status"], trial["message"]) for trial in trials] == [("ok", "")] * 6
    assert {"retime", "trace", "roofline"} <= {line["kind"] for line in lines}

    exported = jobs.run([*jobs.DSE, "export", run, "--format", "trace"]).stdout
    assert "a traced run" in json.loads(exported)["otherData"]["timeline"]


def doctor(environment):
    result = jobs.run([*jobs.mpirun(2), *jobs.DSE, "doctor"], status=None, **environment)
    return result.returncode, " ".join(result.stdout.split())


def test_the_doctor_finds_the_card_and_tries_device_buffers(one_card, device):
    status, text = doctor({**one_card, "DOUBLE_AWARE_MPI": 1})
    assert "cuda (every rank has a GPU)" in text
    assert "Ranks 0-1 share the GPU" in text
    assert "staged through pinned memory arrived intact" in text
    assert "gave a wrong answer" not in text
    # A real machine may well have an MPI without CUDA support.
    refused = device == "gpu" and "device buffers do not pass through MPI" in text
    assert refused or (status == 0 and "Device buffers arrived intact between ranks" in text)


def test_the_doctor_outlives_an_mpi_that_crashes_on_device_buffers():
    status, text = doctor(environment_for("double"))
    assert status != 0
    assert "device buffers do not pass through MPI" in text

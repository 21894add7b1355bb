"""`make demo` ends in edits and rules, and the README's sample is what it prints."""

import json
import re
import shutil

import pytest

from tests import jobs
from tests.export.building import need


@pytest.mark.mpi
@pytest.mark.slow
def test_the_demo_prints_the_readmes_sample(tmp_path):
    need("make")
    (tmp_path / "docs").mkdir()
    for name in ("Makefile", "docs/demo.py"):
        shutil.copy(jobs.ROOT / name, tmp_path / name)
    venv = jobs.BIN.parent
    command = ["make", "demo", f"VENV={venv}", f"--assume-old={venv}/.demo"]
    printed = jobs.run(command, tmp_path, PYTHONIOENCODING="utf-8").stdout

    assert re.search(r"(\d+) of \1 schedules gave the right answer on 2 real MPI ranks", printed)
    report = json.loads((tmp_path / "runs/demo-sim/report.json").read_text())
    assert report["edits"] and report["rules"] and not report["warnings"]
    assert re.search(r"^FAST ", printed, re.MULTILINE)
    readme = (jobs.ROOT / "README.md").read_text()
    sample = re.search(r"```text\n(.*?)```", readme, re.DOTALL)[1]
    for passage in sample.split("[...]\n"):
        assert passage in printed, f"The README must quote this:\n{printed}"

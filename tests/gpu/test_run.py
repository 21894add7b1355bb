import random
import sys
import zipfile

import pytest

from dse.execute.backends.choose import has_gpu
from tests import jobs
from tests.exploration.runs import wait_for
from tests.gpu.steps import Steps


@pytest.mark.skipif(has_gpu(), reason="needs a machine with no GPU")
def test_with_no_gpu_it_fails_and_says_so(tmp_path):
    command = [sys.executable, jobs.ROOT / "tests/gpu/run.py", "--out", tmp_path / "out"]
    assert "no GPU" in jobs.run(command, status=1).stderr
    assert not (tmp_path / "out").exists()


class StepsThatHaveSpoken(Steps):
    def _start(self, name, *rest):
        process = super()._start(name, *rest)
        wait_for(lambda: self.log(name), process)
        return process


def test_a_step_that_hangs_or_writes_too_much_still_leaves_a_small_archive(tmp_path):
    (folder := tmp_path / "results").mkdir()
    (folder / "huge.jsonl").write_bytes(random.Random(0).randbytes(17 << 20))
    steps = StepsThatHaveSpoken(folder, tmp_path / "all.zip", seconds=0)
    steps.run(1, hangs=(["sh", "-c", "echo began; sleep 100"], None))
    assert steps.failed == ["hangs"]
    assert steps.archive.stat().st_size < 16 << 20
    with zipfile.ZipFile(steps.archive) as archive:
        assert archive.read("hangs.log") == b"began\n"
        assert b"out of time" in archive.read("summary.log")
        assert archive.read("too-large.txt") == b"huge.jsonl"

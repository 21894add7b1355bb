import sys

import pytest

from dse.execute.backends.choose import has_gpu
from tests import jobs


@pytest.mark.skipif(has_gpu(), reason="needs a machine with no GPU")
def test_with_no_gpu_it_fails_and_says_so(tmp_path):
    command = [sys.executable, jobs.ROOT / "tests/gpu/run.py", "--out", tmp_path / "out"]
    assert "no GPU" in jobs.run(command, status=1).stderr
    assert not (tmp_path / "out").exists()

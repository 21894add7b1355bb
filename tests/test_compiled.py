import sys

import pytest

from tests import jobs

KERNEL = """
import sys
import numpy as np
from dse.compiled import jit, specialise

@jit
def double(values):
    values *= 2

values = np.ones(2, sys.argv[1])
specialise(double, (values,)).entry_point(values)
print(values.tolist() == [2, 2], "loaded" if double.stats.cache_hits else "made")
"""


@pytest.fixture
def command(tmp_path):
    (tmp_path / "kernel.py").write_text(KERNEL)
    return [sys.executable, tmp_path / "kernel.py"]


@pytest.mark.slow
def test_of_ranks_that_start_together_one_compiles_each_version(command, tmp_path):
    started = [jobs.start([*command, dtype]) for dtype in ("f8", "i4") * 3]
    outputs = sorted(jobs.finish(job).stdout for job in started)
    assert outputs == ["True loaded\n"] * 4 + ["True made\n"] * 2
    for file in (tmp_path / "__pycache__").glob("*.nb?"):
        file.write_bytes(file.read_bytes()[:40])
    assert jobs.run([*command, "f8"]).stdout == "True made\n"


def test_it_compiles_where_no_cache_can_be_written(command, tmp_path):
    # A file in the way of the folders stops even root, whom permissions do not.
    (tmp_path / "__pycache__").touch()
    blocked = dict.fromkeys(
        ("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), tmp_path / "__pycache__/a"
    )
    assert jobs.run([*command, "f8"], **blocked).stdout == "True made\n"

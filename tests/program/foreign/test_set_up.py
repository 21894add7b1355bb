"""An application's set-up that ends the process."""

import sys

import pytest

from tests import jobs

PROGRAM = """
import dse

def step(comm):
    dse.CFunction("libc.so.6", "void {0}(int number)")({1})
"""


# MPI's libraries call exit() or abort() when they are used before MPI_Init.
@pytest.mark.parametrize(("call", "cause"), [(("exit", 0), "exit()"), (("raise", 11), "SIGSEGV")])
def test_a_death_with_no_mpi_job_is_explained(tmp_path, call, cause):
    (tmp_path / "app.py").write_text(PROGRAM.format(*call))
    ended = jobs.run([sys.executable, "-m", "dse", "space", "app.py:step"], tmp_path, status=None)
    assert ended.returncode != 0
    assert cause in ended.stderr
    assert "while it built the program. `dse space` and sim start no MPI" in ended.stderr

"""A rank that dies of a signal is reported with the signal, the rank and the op."""

import pytest

from tests.exploration.runs import lines
from tests.jobs import DSE, mpirun, run

pytestmark = [pytest.mark.mpi, pytest.mark.slow]
SOURCE = """
import ctypes, os
import numpy as np
import dse

def program(comm, where: str):
    def die(*_):
        if comm.rank == comm.size - 1:
            os.abort() if where == "host" else ctypes.string_at(0)

    if where == "set-up":
        die()
    p = dse.Program("dies")
    x, y = p.input("x", np.ones(8)), p.buffer("y", 8)
    p.kernel("scale", np.negative, reads=x, writes=y)
    p.host("gather", die) if where == "host" else p.kernel("gather", die, reads=y)
    p.expect(y, -1.0)
    return p
"""


@pytest.mark.parametrize(
    ("ranks", "where", "executor", "words"),
    [
        (2, "stream", "native", "On rank 1: The process died of SIGSEGV"),
        (1, "stream", "python", "On rank 0: The process died of SIGSEGV"),
        (2, "host", "python", "On rank 1: The process died of SIGABRT"),
        (2, "set-up", "python", "Rank 1 died of SIGSEGV"),
    ],
)
def test_the_signal_the_rank_and_the_op_are_named(tmp_path, ranks, where, executor, words):
    (tmp_path / "dies.py").write_text(SOURCE)
    flags = ["--set", f"where={where}", "--executor", executor, "--out", "run"]
    result = run(
        [*mpirun(ranks), *DSE, "explore", "dies.py:program", *flags], tmp_path, status=None
    )
    assert result.returncode not in (0, 2, 75) and words in result.stderr
    if where != "set-up":
        (crash,) = lines(tmp_path / "run", "crash")
        assert words in crash["message"].replace("\n", " ")
        assert crash["message"].endswith(" in gather (dies.py:16).")

"""A rank that dies of a signal is reported with the signal, the rank and the op."""

import pytest

from tests.exploration.runs import lines
from tests.jobs import DSE, mpirun, run
from tests.program.foreign.building import build

pytestmark = [pytest.mark.mpi, pytest.mark.slow]
SOURCE = """
import ctypes, os
import numpy as np
import dse

def overflow():
    ctypes.CDLL("./deep.so").deep()

DEATHS = {"null": lambda: ctypes.string_at(0), "abort": os.abort, "overflow": overflow}
DEATHS["exit"] = lambda: ctypes.CDLL(None).exit(0)

def program(comm, where: str, how: str):
    def die(*_):
        if comm.rank == comm.size - 1:
            DEATHS[how]()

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
    ("ranks", "where", "how", "executor", "words"),
    [
        (2, "stream", "null", "native", "On rank 1: The process died of SIGSEGV"),
        (1, "stream", "overflow", "python", "On rank 0: The process died of SIGSEGV"),
        (1, "host", "overflow", "native", "On rank 0: The process died of SIGSEGV"),
        (2, "host", "abort", "python", "On rank 1: The process died of SIGABRT"),
        (1, "stream", "exit", "native", "On rank 0: The process died of a call of exit()"),
        (2, "set-up", "null", "python", "Rank 1 died of SIGSEGV"),
    ],
)
def test_the_signal_the_rank_and_the_op_are_named(tmp_path, ranks, where, how, executor, words):
    (tmp_path / "dies.py").write_text(SOURCE)
    if how == "overflow":
        build(tmp_path / "deep.so", "int deep(void) { return 1 + deep(); }")
    flags = [
        "--set",
        f"where={where}",
        "--set",
        f"how={how}",
        "--executor",
        executor,
        "--out",
        "run",
    ]
    result = run(
        [*mpirun(ranks), *DSE, "explore", "dies.py:program", *flags], tmp_path, status=None
    )
    assert result.returncode not in (0, 2, 75) and words in result.stderr
    if where != "set-up":
        (crash,) = lines(tmp_path / "run", "crash")
        assert words in crash["message"].replace("\n", " ")
        assert crash["message"].endswith(" in gather (dies.py:22).")

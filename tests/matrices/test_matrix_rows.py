import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.io import mmwrite

from dse.errors import DseError, InputError
from dse.matrices import distribute, read_matrix, read_matrix_rows
from tests.inputs.samples import BANNER, write


class ThreadRank:
    def __init__(self, rank, slots, barrier):
        self.rank, self.slots, self.barrier = rank, slots, barrier

    def Get_rank(self):
        return self.rank

    def Get_size(self):
        return len(self.slots)

    def allgather(self, value):
        self.slots[self.rank] = value
        self.barrier.wait()
        values = list(self.slots)
        self.barrier.wait()
        return values

    def bcast(self, value, root=0):
        return self.allgather(value)[root]

    def scatter(self, values, root=0):
        return self.bcast(values, root)[self.rank]


def on_ranks(path, ranks):
    """A future for each rank."""
    slots, barrier = [None] * ranks, threading.Barrier(ranks, timeout=60)

    def run(rank):
        return read_matrix_rows(path, ThreadRank(rank, slots, barrier))

    with ThreadPoolExecutor(ranks) as pool:
        return [pool.submit(run, rank) for rank in range(ranks)]


def check_rows(path, ranks=3):
    whole = read_matrix(path).toarray()
    parts = [future.result() for future in on_ranks(path, ranks)]
    for rank, part in enumerate(parts):
        first, end = len(whole) * rank // ranks, len(whole) * (rank + 1) // ranks
        assert (part.first_row, part.shape) == (first, whole.shape)
        assert np.array_equal(part.rows.toarray(), whole[first:end])
    return parts


@pytest.fixture
def path(tmp_path):
    dense = np.random.default_rng(0).integers(3, size=(701, 400))
    sparse.save_npz(tmp_path / "m.npz", sparse.csr_array(dense / 2), compressed=False)
    return tmp_path / "m.npz"


@pytest.mark.parametrize("ranks", [1, 3])
def test_large_blocks_of_rows_are_sent_in_rounds(path, monkeypatch, ranks):
    monkeypatch.setattr(distribute, "ENTRIES_PER_SCATTER", 30_000)
    check_rows(path, ranks)


@pytest.mark.parametrize("body", ["2 3 1\n2 3 5\n", "2 2 0\n", "0 0 0\n"])
def test_ranks_may_have_no_rows_or_entries(tmp_path, body):
    check_rows(write(tmp_path, BANNER + body), 5)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "does not exist"),
        (BANNER + "2 2 1\n1 1 x\n", "line 3"),
        (BANNER + "3 3 1\n3 2 nan\n", "non-finite values, such as nan at row 3, column 2"),
        (BANNER.replace("real", "complex") + "2 2 1\n1 1 1 0\n", "complex matrix"),
    ],
    ids=["missing", "malformed", "non-finite", "complex"],
)
def test_every_rank_raises_the_same_error(tmp_path, content, cause):
    path = write(tmp_path, content) if content else tmp_path / "none"
    errors = [future.exception() for future in on_ranks(path, 3)]
    assert {(type(error), str(error)) for error in errors} == {(InputError, str(errors[0]))}
    assert cause in str(errors[0])


def test_an_unforeseen_failure_leaves_no_rank_waiting(path, monkeypatch):
    monkeypatch.setattr(distribute, "parse_matrix", lambda path: 1 / 0)
    assert [type(future.exception()) for future in on_ranks(path, 3)] == [DseError] * 3


@pytest.mark.mpi
def test_real_ranks(tmp_path):
    script = """
import sys
from mpi4py.MPI import COMM_WORLD as comm
from dse.errors import InputError
from dse.matrices import read_matrix_rows
seen = [read_matrix_rows(sys.argv[1], comm).rows.data.tolist()]
try:
    read_matrix_rows(sys.argv[1] + ".missing", comm)
except InputError:
    seen.append("refused")
if seen := comm.gather(seen):
    print(seen)
"""
    mpirun = shutil.which("mpirun", path=Path(sys.executable).parent) or shutil.which("mpirun")
    if mpirun is None:
        pytest.skip("no mpirun")
    mmwrite(tmp_path / "m.mtx", sparse.coo_array(np.diag([1, 2, 3])))
    command = [mpirun, "-n", "2", sys.executable, "-c", script, tmp_path / "m.mtx"]
    as_root = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    output = subprocess.check_output(command, env=os.environ | as_root, text=True, timeout=100)
    assert output.strip() == "[[[1], 'refused'], [[2, 3], 'refused']]"

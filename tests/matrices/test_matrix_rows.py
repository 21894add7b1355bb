import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.io import mmwrite

from dse.errors import DseError, InputError
from dse.matrices import cache, distribute, read_matrix, read_matrix_rows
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
        threading.current_thread().name = f"rank {rank}"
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


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("DSE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def path(tmp_path):
    """Large enough for several checksums."""
    dense = np.random.default_rng(0).integers(3, size=(701, 400))
    sparse.save_npz(tmp_path / "m.npz", sparse.csr_array(dense / 2), compressed=False)
    return tmp_path / "m.npz"


@pytest.fixture
def parses(monkeypatch):
    calls, parse = [], distribute.parse_matrix
    monkeypatch.setattr(distribute, "parse_matrix", lambda p: calls.append(p) or parse(p))
    return calls


def test_a_file_is_parsed_once_for_any_ranks_and_any_copy(path, parses):
    for ranks in (3, 1, 4):
        check_rows(path, ranks)
    check_rows(shutil.copy(path, path.with_name("copy")))
    assert parses == [path]


@pytest.mark.parametrize("body", ["2 3 1\n2 3 5\n", "2 2 0\n", "0 0 0\n"])
def test_ranks_may_have_no_rows_or_entries(tmp_path, body):
    check_rows(write(tmp_path, BANNER + body), 5)


def test_a_known_file_is_not_even_opened(path, monkeypatch):
    monkeypatch.setattr(time, "time_ns", lambda: path.stat().st_ctime_ns + 10**10)
    check_rows(path)
    monkeypatch.setattr(cache, "open_input", None)
    check_rows(path)


def test_a_change_is_seen_even_with_the_same_size_and_date(tmp_path):
    for value in range(1, 9):
        path = write(tmp_path, f"{BANNER}1 1 1\n1 1 {value}\n")
        os.utime(path, (0, 0))
        time.sleep(0.03 * (value % 3 == 0))  # Some are old enough to be remembered by their times.
        assert check_rows(path, 1)[0].rows[0, 0] == value


def test_changing_the_rows_leaves_the_cache_alone(path, parses):
    check_rows(path)[1].rows.data[:] = -1
    check_rows(path)
    assert len(parses) == 1


@pytest.mark.parametrize("place", [0, 0.2, 0.6, 0.95, 0.99999, "cut", "empty"])
def test_a_damaged_entry_is_rebuilt(path, folder, parses, place):
    check_rows(path)
    [entry] = folder.glob("*/*.csr")
    sound = entry.read_bytes()
    if isinstance(place, str):
        entry.write_bytes(sound[: len(sound) // 2 if place == "cut" else 0])
    else:
        at = int(place * len(sound))
        entry.write_bytes(sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :])
    for key in folder.glob("*/*.key"):
        key.write_bytes(b"\xff")
    check_rows(path)
    assert (len(parses), entry.read_bytes()) == (2, sound)


def test_a_cache_that_cannot_be_written_is_no_error(path, folder, monkeypatch):
    folder.write_text("A file is in the way, which stops root too.")
    monkeypatch.setattr(distribute, "ENTRIES_PER_SCATTER", 30_000)
    check_rows(path)


def test_nodes_that_cannot_see_the_cache_get_their_rows_from_rank_0(
    path, folder, parses, monkeypatch
):
    def node_folder():
        return folder / str(threading.current_thread().name in ("rank 0", "rank 1"))

    monkeypatch.setattr(cache, "_folder", node_folder)
    check_rows(path, 4)
    check_rows(path, 4)
    assert len(parses) == 1


def test_jobs_may_fill_the_cache_at_once(path, folder):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check_rows, [path] * 4))
    assert [file.suffix for file in folder.glob("*/*") if file.suffix != ".key"] == [".csr"]


def test_the_default_folder(path, tmp_path, monkeypatch):
    monkeypatch.delenv("DSE_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    check_rows(path)
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setenv("HOME", str(tmp_path))
    check_rows(path)
    assert list(tmp_path.glob("xdg/dse/*/*.csr"))
    assert list(tmp_path.glob(".cache/dse/*/*.csr"))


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
def test_real_ranks_with_a_cache_each(tmp_path):
    script = """
import os, sys
from mpi4py.MPI import COMM_WORLD as comm
from dse.errors import InputError
from dse.matrices import read_matrix_rows
os.environ["DSE_CACHE"] += str(comm.rank)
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

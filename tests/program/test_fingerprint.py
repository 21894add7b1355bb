"""A resumed run is the same experiment."""

import json

import pytest

import dse
from dse.program.ranks.fingerprint import CODE, FIXED

SOURCE = '''
import ctypes, dataclasses
import numba, numpy as np, scipy.sparse
import dse

FACTOR = 2.0

@dataclasses.dataclass
class Limits:
    low: float

class Settings:
    def __init__(self, depth):
        self.depth = depth

class Handle:
    def __init__(self, address):
        self.address = address

    def close(self):
        pass

class Base:
    @staticmethod
    def gain():
        return 11

class Solver(Base):
    def __call__(self, x, y):
        if x[0]:
            y[:] = self.gain()
            y[0] = 0

def helper(x):
    return x + 1

@numba.njit
def inner(x):
    return x - 3

def scale(x, y, *_):
    """Scales."""
    for i in range(len(x)):
        y[i] = helper(x[i]) * FACTOR

@numba.njit
def jitted(x, y):
    y[:] = inner(x)

CUDA = """extern "C" __global__ void k(const double* x, double* y) { y[0] = x[0] / 4; }"""

def program(comm):
    p = dse.Program("edited")
    x, (y, z, w) = p.input("x", np.ones(8)), p.buffers(y=8, z=8, w=8)
    shift = 5
    unsteady = ctypes.c_void_p(id(p)), Handle(id(p)), {"b", "a"}
    others = Settings(13), np.eye(2, order="C"), np.float32(1), np.sin
    args = 7, np.arange(5000.0), {"depth": [1, 6]}, Limits(0.5), scipy.sparse.eye(9), *unsteady
    p.kernel("scale", scale, reads=x, writes=y, args=args + others)
    both = dse.Kernel(jitted, dse.CudaSource(CUDA, "k", lanes=1))
    p.kernel("both", both, reads=x, writes=z, threads=8, block=128)
    p.kernel("closure", lambda x, w: np.add(x, shift, out=w), reads=x, writes=w)
    p.kernel("solver", Solver(), reads=x.part("half", slice(0, 4)), writes=p.buffer("v", 4))
    return p
'''


@pytest.fixture
def resume(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", True)

    def explore(old="", new="", budget=2):
        assert old in SOURCE
        (tmp_path / "edited.py").write_text(SOURCE.replace(old, new))
        program = f"{tmp_path}/edited.py:program"
        options = {"backend": "sim", "strategy": "random", "progress": "none"}
        return dse.explore(program, budget=budget, out=tmp_path / "run", **options)

    explore(budget=1)
    return explore


def test_changed_arguments_and_sizes_are_refused_by_name(resume):
    for old, new, words in [
        ("args = 7", "args = 8", "the args of scale changed"),
        ("np.arange(5000.0)", "np.arange(5000.0) * (np.arange(5000) != 2500)", "args of scale"),
        ("[1, 6]", "[1, 5]", "args of scale"),
        ("Limits(0.5)", "Limits(0.25)", "args of scale"),
        ("eye(9)", "eye(9) * 2", "args of scale"),
        ("Settings(13)", "Settings(14)", "args of scale"),
        ('order="C"', 'order="F"', "args of scale"),
        ("float32(1)", "float64(1)", "args of scale"),
        ("np.sin", "np.cos", "args of scale"),
        ("slice(0, 4)", "slice(4, 8)", "the cells given to solver changed"),
        ("block=128", "block=64", "the block size of both changed from 128 to 64"),
        ("threads=8", "threads=4", "the threads of both changed from 8 to 4"),
        ("lanes=1", "lanes=32", "the threads of both changed"),
    ]:
        with pytest.raises(dse.InputError, match=words):
            resume(old, new)


def test_an_edited_kernel_is_named_in_a_warning(resume, capsys):
    for old, new, op in [
        ("helper(x[i]) *", "helper(x[i]) /", "scale"),
        ("x + 1", "x + 2", "scale"),
        ("FACTOR = 2.0", "FACTOR = 3.0", "scale"),
        ("x - 3", "x - 4", "both"),
        ("x[0] / 4", "x[0] / 5", "both"),
        ("shift = 5", "shift = 6", "closure"),
        ("return 11", "return 12", "solver"),
        ("            y[0] = 0", "        y[0] = 0", "solver"),
    ]:
        assert f"The code of {op} (" in resume(old, new).report()
        assert f"warning: The code of {op} (" in capsys.readouterr().err


def test_a_changed_check_is_warned_of(resume, capsys):
    assert (
        "An expect() has changed"
        in resume("    return p", "    p.expect(y)\n    return p").report()
    )
    assert "The code of" not in capsys.readouterr().err


def test_comments_and_moved_lines_change_nothing(resume, capsys):
    for old, new in [
        ("FACTOR = 2.0", "# Moves all below.\n\n\nFACTOR = 2.0"),
        ('"""Scales."""', "# Was a docstring."),
        ("helper(x[i]) * FACTOR", "(\n  helper(x[i])  # Why.\n  * FACTOR\n)"),
        ("{ y[0]", "{  // Why.\n  /* How. */ y[0]"),
    ]:
        assert len(resume(old, new).trials) == 2
        assert "since this run began" not in capsys.readouterr().err


def test_a_run_that_stored_fewer_parts_is_compared_on_those(resume, tmp_path):
    path = tmp_path / "run" / "run.json"
    header = json.loads(path.read_text())
    header["fingerprint"] = {
        k: v for k, v in header["fingerprint"].items() if not k.startswith((*FIXED, CODE))
    }
    path.write_text(json.dumps(header))
    assert len(resume().trials) == 2
    with pytest.raises(dse.InputError, match="buffers and arguments changed"):
        resume("args = 7", "args = 8")

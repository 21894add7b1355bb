"""A resumed run is the same experiment."""

import ctypes
import json
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import dse
from dse.exploration.building import build_without_mpi
from dse.exploration.options import Options
from dse.program.ranks.describe import Describer
from dse.program.reach import members_of

SOURCE = '''
import ctypes, dataclasses, functools, os
import numba, numpy as np, scipy.sparse
import dse

FACTOR = 2.0
TABLE = np.ones(3)

@dataclasses.dataclass
class Limits:
    low: float
    high: float = dataclasses.field(compare=False)
    made: bytes

    def __getstate__(self):
        return {"low": self.low, "high": self.high}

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

@functools.cache
def cached(n=21):
    return n * TABLE[0] * int(os.environ.get("EDITED_GAIN", 1))

def late(x, y):
    import edited_helpers
    y[:] = getattr(edited_helpers, "used")(x) + cached()

CUDA = """#include "edited.h"
extern "C" __global__ void k(const double* x, double* y) { y[0] = x[0] / 4; }"""

def program(comm):
    p = dse.Program("edited")
    x, (y, z, w) = p.input("x", np.ones(8)), p.buffers(y=8, z=8, w=8)
    shift = 5
    unsteady = ctypes.c_void_p(id(p)), Handle(id(p)), {"b", "a"}, np.array([id(p)])
    limits = Limits(0.5, 1.5, os.urandom(8))
    others = Settings(13), np.eye(2, order="C"), np.float32(1), np.sin
    args = 7, np.arange(5000.0), {"depth": [1, 6]}, limits, scipy.sparse.eye(9), *unsteady
    p.kernel("scale", scale, reads=x, writes=y, args=args + others)
    both = dse.Kernel(jitted, dse.CudaSource(CUDA, "k", lanes=1))
    p.kernel("both", both, reads=x, writes=z, threads=8, block=128)
    p.kernel("closure", lambda x, w: np.add(x, shift, out=w), reads=x, writes=w)
    p.kernel("solver", Solver(), reads=x.part("half", slice(0, 4)), writes=p.buffer("v", 4))
    p.kernel("late", late, reads=x, writes=p.buffer("u", 8))
    return p
'''
FILES = {
    "edited.py": SOURCE,
    "edited.h": "#define WIDTH 31\n",
    "edited_helpers.py": "def used(x):\n    return x * 41\n\ndef unused(x):\n    return x * 51\n",
}


@pytest.fixture
def resume(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("dse.report.write_reports", lambda *_: "")  # They take most of the time.

    def explore(old="", new="", budget=2, seed=0):
        assert any(old in text for text in FILES.values())
        for name, text in FILES.items():
            (tmp_path / name).write_text(text.replace(old, new))
        monkeypatch.delitem(sys.modules, "edited_helpers", raising=False)
        program = f"{tmp_path}/edited.py:program"
        options = {"backend": "sim", "strategy": "random", "progress": "none", "seed": seed}
        return dse.explore(program, budget=budget, out=tmp_path / "run", **options)

    explore(budget=1)
    return explore


def test_changed_arguments_and_sizes_are_refused_by_name(resume):
    for old, new, words in [
        ("args = 7", "args = 8", "the args of scale changed"),
        ("np.arange(5000.0)", "np.arange(5000.0) * (np.arange(5000) != 2500)", "args of scale"),
        ("[1, 6]", "[1, 5]", r"value of depth in scale\[1\] changed from 6 to 5"),
        ("Limits(0.5", "Limits(0.25", "value of low in scale"),
        ("0.5, 1.5", "0.5, 2.5", "value of high in scale"),
        ("eye(9)", "eye(9) * 2", "value of data in scale"),
        ("Settings(13)", "Settings(14)", "value of depth in scale"),
        ('order="C"', 'order="F"', "args of scale"),
        ("float32(1)", "float64(1)", "args of scale"),
        ("np.sin", "np.cos", "args of scale"),
        ("slice(0, 4)", "slice(4, 8)", "the cells given to solver changed"),
        ("block=128", "block=64", "the block size of both changed from 128 to 64"),
        ("threads=8", "threads=4", "the threads of both changed from 8 to 4"),
        ("lanes=1", "lanes=32", "the code of both changed"),
    ]:
        with pytest.raises(dse.InputError, match=words):
            resume(old, new)


def test_an_edited_kernel_is_refused_by_name(resume, monkeypatch, tmp_path):
    stored = {path: path.read_bytes() for path in (tmp_path / "run").iterdir()}
    for old, new, part in [
        ("helper(x[i]) *", "helper(x[i]) /", "code of scale in scale"),
        ("x + 1", "x + 2", "code of helper in scale"),
        ("FACTOR = 2.0", "FACTOR = 3.0", "value of FACTOR in scale changed from 2.0 to 3.0"),
        ("x - 3", "x - 4", "code of inner in both"),
        ("x[0] / 4", "x[0] / 5", "code of both"),
        ("WIDTH 31", "WIDTH 32", "code of both"),
        ("shift = 5", "shift = 6", "value of shift in closure"),
        ("return 11", "return 12", "code of gain in solver"),
        ("            y[0] = 0", "        y[0] = 0", "code of __call__ in solver"),
        ("x * 41", "x * 42", "code of used in late"),
        ("n=21", "n=22", "value of n in late"),
        ("np.ones(3)", "np.zeros(3)", "value of TABLE in late"),
        ("    return p", "    p.expect(y)\n    return p", "calls of expect"),
    ]:
        with pytest.raises(dse.InputError, match=f"the {part}.*--from"):
            resume(old, new)
    monkeypatch.setenv("EDITED_GAIN", "2")
    with pytest.raises(dse.InputError, match="code of cached in late"):
        resume()
    assert stored == {path: path.read_bytes() for path in stored}


def test_comments_and_moved_lines_change_nothing(resume):
    for old, new in [
        ("FACTOR = 2.0", "# Moves all below.\n\n\nFACTOR = 2.0"),
        ('"""Scales."""', "# Was a docstring."),
        ("helper(x[i]) * FACTOR", "(\n  helper(x[i])  # Why.\n  * FACTOR\n)"),
        ("{ y[0]", "{  // Why.\n  /* How. */ y[0]"),
        ("#define WIDTH", "// Why.\n#define WIDTH"),
        ("x * 51", "x * 52"),
    ]:
        assert len(resume(old, new).trials) == 2


def test_trials_that_another_version_made_are_run_anew(resume, tmp_path):
    first = resume(budget=5)
    path = tmp_path / "run" / "run.json"
    header = json.loads(path.read_text())
    del header["fingerprint"]["method"]
    path.write_text(json.dumps(header))
    again = resume("x + 1", "x + 2", budget=5, seed=1)
    assert [row["schedule"] for row in again.trials] == [row["schedule"] for row in first.trials]
    assert "checked and timed anew" in " ".join(again.report().split())
    assert dse.load(tmp_path / "run" / "before-part-3").trials == first.trials
    with pytest.raises(dse.InputError, match="code of helper"):
        resume()


def working(garbage, factor):
    def program(comm):
        work, calls = np.full(4, garbage), [garbage, factor]

        def double(x, y, scratch, factor):
            calls[0] += 1
            scratch[:] = work[:] = x * factor * calls[1]
            y[:] = work

        p = dse.Program("working")
        x, y = p.input("x", np.ones(4)), p.buffer("y", 4)
        p.kernel("double", double, reads=x, writes=y, args=(np.full(4, garbage), factor))
        return p

    return program


@pytest.mark.mpi
def test_what_ops_overwrite_is_not_compared_but_what_lies_beside_it_is(tmp_path):
    options = {"backend": "cpu", "executor": "python", "progress": "none", "out": tmp_path}
    dse.explore(working(0.25, 2), budget=1, **options)
    assert len(dse.explore(working(0.75, 2), budget=1, **options).trials) == 1
    with pytest.raises(dse.InputError, match=r"args of double .*calls in double\[1\] changed"):
        dse.explore(working(0.25, 3), budget=1, **options)


@pytest.mark.mpi
def test_a_file_that_an_op_reads_is_compared_but_one_that_it_writes_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr("dse.report.write_reports", lambda *_: "")
    table, log = str(tmp_path / "table.npy"), tmp_path / "calls.log"

    def look_up(y, table):
        y[:] = np.load(table)
        with log.open("a") as file:
            file.write(".")

    def program(comm):
        p = dse.Program("reading")
        p.kernel("look_up", look_up, writes=p.buffer("y", 4), args=(table,))
        return p

    def explore():
        return dse.explore(program, budget=1, backend="cpu", progress="none", out=tmp_path / "run")

    log.touch()
    np.save(table, np.ones(4))
    explore()
    np.save(table, np.ones(4))
    assert len(explore().trials) == 1
    np.save(table, np.zeros(4))
    with pytest.raises(dse.InputError, match=r"run: the file table.npy changed\. "):
        explore()


@pytest.mark.parametrize("budget", [2, 3])  # The run has ended, or it has work left.
def test_a_rival_that_a_hidden_file_has_broken_refuses_the_resume(tmp_path, monkeypatch, budget):
    monkeypatch.setattr("dse.report.write_reports", lambda *_: "")

    def tuned(y):
        y[:] = np.load(tmp_path.joinpath("table").with_suffix(".npy"))

    def program(comm):
        p = dse.Program("reading")
        rivals = {"plain": lambda y: y.fill(1), "tuned": tuned}
        p.kernel("fill", rivals, writes=p.buffer("y", 4))
        return p

    def explore(budget):
        given = {"strategy": "random", "backend": "cpu", "progress": "none"}
        return dse.explore(program, budget=budget, out=tmp_path / "run", **given)

    def stored(run):
        return [(trial["status"], trial["raw_seconds"]) for trial in run.trials]

    np.save(tmp_path / "table.npy", np.ones(4))
    before = stored(explore(2))
    assert [status for status, _ in before] == ["ok", "ok"]
    np.save(tmp_path / "table.npy", np.zeros(4))
    with pytest.raises(dse.InputError, match=r"trial 1 passed then and does not now\. .*'y'"):
        explore(budget)
    assert stored(dse.load(tmp_path / "run")) == before
    np.save(tmp_path / "table.npy", np.ones(4))
    assert stored(explore(budget)) == before


def test_a_kernel_may_name_a_module_that_cannot_be_imported_here(tmp_path, monkeypatch):
    (tmp_path / "for_the_gpu.py").write_text("raise OSError('libcuda.so is missing')")
    monkeypatch.syspath_prepend(tmp_path)

    def with_factor(factor):
        def scale(x):
            if not isinstance(x, np.ndarray):
                import for_the_gpu

                for_the_gpu.prepare()
            x *= factor

        return scale

    def parts(kernel):
        describer = Describer()
        describer.add("code of k", kernel, user="k")
        return describer.parts

    assert members_of(with_factor(2))["factor"] == 2  # As the checks look for shared state.
    assert parts(with_factor(2)) != parts(with_factor(3))


def test_a_library_or_an_object_that_a_kernel_calls_is_part_of_it():
    def parts(callee):
        describer = Describer()
        describer.add("code of op", lambda: callee(), user="op")
        return describer.parts

    def plus(n):
        return lambda x: x + n

    maths = ctypes.CDLL("libm.so.6")
    # The C library's own digest must be there, and not only the function's name.
    assert parts(maths.ldexp) != parts(ctypes.CDLL("libc.so.6").ldexp)
    for make in (
        lambda n: partial(np.add, n),
        lambda n: np.vectorize(plus(n)),
        lambda n: np.full(2, n).dot,
        lambda n: np.poly1d([n, 1]),
        lambda n: SimpleNamespace(inner=plus(n)),
    ):
        assert parts(make(1)) == parts(make(1)) != parts(make(2))


def test_an_input_that_changes_to_fortran_order_is_another_experiment():
    def digests(order):
        def program(comm):
            p = dse.Program("ordered")
            p.kernel("k", np.negative, updates=p.input("a", np.ones((2, 3), order=order)))
            return p

        return build_without_mpi(Options(program), 1).digests

    by_rows, by_columns = digests("C"), digests("F")
    assert by_rows == digests("C")
    assert [name for name in by_rows if by_rows[name] != by_columns[name]] == [
        "order of the inputs in memory"
    ]

"""The application's memory as a buffer, with no copy."""

import array
import ctypes
from types import SimpleNamespace

import numpy as np
import pytest

import dse
from dse.space.encoding import arrange
from tests.measure.benches import open_bench, verdict
from tests.program.foreign.building import app

X = np.arange(6.0)


def by_dlpack(values):
    names = ("__dlpack__", "__dlpack_device__")
    return type("Tensor", (), {name: getattr(values, name) for name in names})()


WAYS = {
    "NumPy": lambda a: (a,),
    "__array_interface__": lambda a: (SimpleNamespace(__array_interface__=a.__array_interface__),),
    "the buffer protocol": lambda a: (memoryview(a),),
    "bytes with a type": lambda a: (memoryview(a).cast("B"), 6, float),
    "DLPack": lambda a: (by_dlpack(a),),
    "an address": lambda a: (a.ctypes.data, 6, float),
    "a void pointer": lambda a: (ctypes.c_void_p(a.ctypes.data), 6, "f8"),
    "a typed pointer": lambda a: (a.ctypes.data_as(ctypes.POINTER(ctypes.c_double)), 6),
}


@pytest.mark.parametrize("way", WAYS)
def test_ops_write_the_memory_itself(way):
    own, p = np.zeros(6), dse.Program("borrowing")
    y = p.borrow("y", *WAYS[way](own), scratch=True)
    p.kernel("double", app("scale"), reads=p.input("x", by_dlpack(X)), writes=y, args=(6, 2))
    p.expect(y, 2 * X)
    with open_bench("native", p) as (bench, space):
        assert verdict(bench, arrange(space)) == ""
    assert (own == 2 * X).all()


@pytest.mark.parametrize(("executor", "order"), [("native", ()), ("python", ("x", None))])
def test_state_and_ops_share_it_and_every_check_starts_from_its_first_values(executor, order):
    solver, p = app("solver_create")(6), dse.Program("state")
    field = p.borrow("field", app("solver_field")(solver), (2, 3))
    step = app("solver_step", order=order)
    p.kernel("square", np.square, reads=field, writes=(before := p.buffer("before", (2, 3))))
    p.kernel("step", step, reads=p.input("x", X), updates=field, args=(solver,))
    p.expect(field, 1 + X.reshape(2, 3))
    p.expect(before, 1)
    with open_bench(executor, p) as (bench, space):
        assert [verdict(bench, arrange(space)) for _ in range(2)] == ["", ""]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (([1.0, 2.0],), "lends its memory .*, not a list"),
        ((np.ones((2, 3)).T, 6), "in C order if"),
        ((array.array("f", [1, 2]), 1, float), "said to hold float64, but its memory has float32"),
        ((np.ones(4), 5), "has 4 elements"),
        ((X.ctypes.data, 6), "needs a shape and a dtype"),
        ((ctypes.c_void_p(), 6, float), "null pointer"),
        ((ctypes.pointer(ctypes.c_float()), 1, float), "points to float32"),
        ((X[4:],), "shares memory with 'first'"),
    ],
)
def test_refusals(given, words):
    p = dse.Program("refused")
    p.borrow("first", X[:5])
    with pytest.raises(dse.ProgramError, match=f"test_borrow.py:.*{words}"):
        p.borrow("second", *given)


def test_read_only_memory_is_not_written():
    p = dse.Program("read-only")
    y = p.borrow("y", memoryview(bytes(48)), dtype=float)
    with pytest.raises(dse.ProgramError, match="writes 'y', whose memory is read-only"):
        p.kernel("double", app("scale"), reads=p.input("x", X), writes=y, args=(6, 2))

"""A host's number reaches each kind of kernel as it is when the kernel is launched."""

import numba
import numpy as np
import pytest

import dse
from dse.space.encoding import arrange
from tests.measure.benches import open_bench, verdict
from tests.program.foreign.building import build

CODE = """
void axpy(int n, double alpha, const double *x, double *y) { while (n--) y[n] += alpha * x[n]; }
"""


def axpy(n, alpha, x, y):
    for i in range(n):
        y[i] += alpha * x[i]


@numba.njit
def count(alpha):
    alpha[0] += 1


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    library = build(tmp_path_factory.mktemp("values") / "libaxpy.so", CODE)
    prototype = "void axpy(int n, double alpha, const double *x, double *y)"
    return {"python": axpy, "numba": numba.njit(axpy), "c": dse.CFunction(library, prototype)}


def twice(kernel):
    """The second count may run before the first kernel has."""
    p = dse.Program("twice")
    x, y = p.inputs(x=np.arange(4.0), y=np.zeros(4))
    alpha = p.input("alpha", np.array([2.0]), host=True)
    for turn in ("one", "two"):
        p.host(f"count_{turn}", count, args=(dse.updates(alpha),))
        p.kernel(turn, kernel, args=(4, dse.value(alpha), dse.reads(x), dse.updates(y)))
    p.expect(y, (3 + 4) * np.arange(4.0))
    return p


@pytest.mark.parametrize("executor", ["native", "python"])
@pytest.mark.parametrize("kind", ["python", "numba", "c"])
def test_each_launch_gets_the_value_of_its_time(executor, kind, kernels):
    with open_bench(executor, twice(kernels[kind])) as (bench, space):
        schedule = arrange(space)
        assert schedule.order == ("count_one", "value_for_one", "one", "count_two", "two")
        assert verdict(bench, schedule) == ""
        left_to_python = ("one", "two") if (executor, kind) == ("native", "python") else ()
        assert bench.bind(schedule).called_back == left_to_python


def test_a_value_of_another_type_than_its_parameter_is_refused(kernels):
    p = dse.Program("narrow")
    x, alpha = p.input("x", np.ones(4)), p.input("alpha", np.ones(1, "f4"), host=True)
    with pytest.raises(dse.ProgramError, match=r"test_values\.py:\d+.*double alpha.*float32"):
        p.kernel("k", kernels["c"], args=(4, dse.value(alpha), dse.reads(x), dse.updates(x)))


def test_a_call_in_its_own_order_is_never_rearranged(kernels):
    p = dse.Program("backwards")
    x, y = p.inputs(x=np.ones(4), y=np.ones(4))
    with pytest.raises(dse.ProgramError, match="const"):
        p.kernel("k", kernels["c"], args=(4, 1.0, dse.updates(y), dse.reads(x)))

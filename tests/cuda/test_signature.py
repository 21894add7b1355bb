"""Arguments are converted to what a kernel declares, or refused."""

import numpy as np
import pytest

from dse import CudaSource, ProgramError
from dse.execute.backends.signature import typed_arguments
from tests.cuda.double.arrays import empty

DOUBLES, INTS = empty(4), empty(4, np.int32)


def typed(parameters, *arguments):
    code = f'extern "C" __global__ void other(int n) {{}}\n__global__ void f({parameters}) {{}}'
    return typed_arguments(CudaSource(code, "f"), arguments)


@pytest.mark.parametrize(
    ("parameter", "given", "dtype"),
    [
        ("int n", 3, "int32"),
        ("int n", 3.0, "int32"),
        ("const  unsigned long long int n", 2**63, "uint64"),
        ("unsigned char", 3, "uint8"),
        ("std::size_t n", np.int8(3), "uint64"),
        ("cuda::std::int16_t n", 3, "int16"),
        ("float /* a, (b) */ by // c, d\n", 0.5, "float32"),
        ("const __grid_constant__ double by", 3, "float64"),
        ("bool on", np.True_, "bool"),
        ("thrust::complex< double > z", 1j, "complex128"),
        ("real by", np.float32(3), "float32"),
    ],
)
def test_numbers_get_the_declared_width(parameter, given, dtype):
    (converted,) = typed(parameter, given)
    assert (converted.dtype.name, converted) == (dtype, given)


@pytest.mark.parametrize(
    "parameter",
    [
        "const double* __restrict__ x",
        "double const *x",
        "double x[]",
        "double x[ 4 ]",
        "double*",
        "void* x",
        "float** x",
        "pointer x",
        "Pair<int, float>* x",
    ],
)
def test_buffers_pass_unchanged(parameter):
    assert typed(parameter, DOUBLES)[0] is DOUBLES


def test_no_parameters_and_a_null_pointer():
    assert typed("") == typed("void") == ()
    (null,) = typed("int* optional", None)
    assert (type(null), null) == (np.uintp, 0)


@pytest.mark.parametrize(
    ("parameters", "arguments", "words"),
    [
        ("int a, int b", (1,), "has 2 parameters, but is given 1"),
        ("int n", (2**31,), "cannot hold 2147483648"),
        ("int n", (np.int64(2**40),), "cannot hold"),
        ("unsigned n", (-1,), "cannot hold -1"),
        ("int n", (1.5,), "cannot hold 1.5"),
        ("int n", (float("nan"),), "cannot hold nan"),
        ("float by", (1e300,), "cannot hold 1e"),
        ("double by", ("1.5",), "cannot hold '1.5'"),
        ("double by", (None,), "cannot hold None"),
        ("double by", (np.complex128(1j),), "cannot hold"),
        ("bool on", (2,), "cannot hold 2"),
        ("real by", (1.5,), "Pass a NumPy scalar"),
        ("int n", (INTS,), "needs a number"),
        ("double* x", (1.5,), "needs a device buffer"),
        ("double* x", (np.ones(1),), "needs a device buffer"),
        ("int n, long* x", (1, INTS), r"Argument 2 of f \(long\* x\) is given a buffer of int32"),
        ("double* x", (DOUBLES[::2],), "view with gaps"),
    ],
)
def test_refusals(parameters, arguments, words):
    with pytest.raises(ProgramError, match=words):
        typed(parameters, *arguments)


@pytest.mark.parametrize(
    "code",
    [
        "DEFINE_KERNEL(f, double)",
        "__global__ void f(ARGUMENTS) {}",
        "__global__ void f(double* x\n#if WIDE\n, long n\n#else\n, int n\n#endif\n) {}",
        "#if A\n__global__ void f(int* x) {}\n#else\n__global__ void f(double*, int) {}\n#endif",
    ],
)
def test_what_the_preprocessor_decides_needs_numpy_scalars(code):
    source = CudaSource(code, "f")
    assert typed_arguments(source, (DOUBLES, np.int32(4)))[1].dtype == np.int32
    with pytest.raises(ProgramError, match="Pass a NumPy scalar"):
        typed_arguments(source, (DOUBLES, 4))


def test_a_prototype_and_launch_bounds_are_read_through():
    code = "__global__ void f(int);\n__global__ void __launch_bounds__(64, 2)\nf(int n) {}"
    assert typed_arguments(CudaSource(code, "f"), (4,))[0].dtype == np.int32

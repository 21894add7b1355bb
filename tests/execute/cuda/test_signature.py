"""Arguments are converted to what NVRTC says a kernel takes, or refused."""

from functools import cache

import numpy as np
import pytest

from dse import CudaSource, ProgramError
from dse.execute.cuda_source.signature import parameters_in_probe, typed_arguments
from dse.execute.cuda_source.unit import names_of, unit_of
from tests.execute.cuda.devices import nvrtc
from tests.execute.cuda.double.arrays import empty

DOUBLES, INTS = empty(4), empty(4, np.int32)
TYPES = """
#include <cstdint>
#define WIDE double
typedef float real;
using pointer = const double*;
enum Colour { RED };
namespace thrust { template <class T> struct complex { T re, im; }; }
template <class A, class B> struct Pair { A a; B b; };
"""
NUMBERS = {
    "int a": (3.0, "int32"),
    "const  unsigned long long int b": (2**63, "uint64"),
    "unsigned char": (3, "uint8"),
    "std::size_t c": (np.int8(3), "uint64"),
    "std::int16_t d": (3, "int16"),
    "const __grid_constant__ WIDE e": (3, "float64"),
    "bool on": (np.True_, "bool"),
    "thrust::complex< double > z": (1j, "complex128"),
    "real by": (0.5, "float32"),
    "Colour colour": (0, "int32"),
}
POINTERS = [
    "const double* __restrict__",
    "double[]",
    "double[][4]",
    "void*",
    "float**",
    "pointer",
    "Pair<int, float>*",
]


@cache
def parameters_of(listed):
    source = CudaSource(f"{TYPES}__global__ void f({listed}) {{}}", "f")
    mangled, log = nvrtc().compile(unit_of(source), names_of(source), "compute_80")
    assert mangled, log
    return parameters_in_probe(mangled[names_of(source)[1]])


def typed(listed, *arguments):
    return typed_arguments("f", parameters_of(listed), arguments)


def test_numbers_get_the_declared_width():
    converted = typed(", ".join(NUMBERS), *(given for given, _ in NUMBERS.values()))
    assert [(each, each.dtype.name) for each in converted] == list(NUMBERS.values())


def test_buffers_pass_unchanged():
    assert all(each is DOUBLES for each in typed(", ".join(POINTERS), *[DOUBLES] * len(POINTERS)))


def test_a_struct_goes_as_an_array_of_one_element():
    record = np.array((1, 0.5), "i4, f4")[()]
    (passed,) = typed("Pair<int, float> p", record)
    assert (type(passed), passed.size, passed.tobytes()) == (np.ndarray, 1, record.tobytes())


def test_no_parameters_and_a_null_pointer():
    assert typed("") == ()
    (null,) = typed("double* x", None)
    assert (type(null), null) == (np.uintp, 0)


@pytest.mark.parametrize(
    ("parameters", "arguments", "words"),
    [
        ("int n", (1, 2), "has 1 parameters, but is given 2"),
        ("pointer x", (INTS,), r"\(double const\*\) is given a buffer of int32"),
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
        ("Pair<int, int*> p", (np.int64(1),), "has 16 bytes"),
        ("Pair<int, int*> p", (INTS,), "needs a number or a struct"),
        ("int n", (INTS,), "needs a number"),
        ("double* x", (1.5,), "needs a device buffer"),
        ("double* x", (np.ones(1),), "needs a device buffer"),
        ("int n, long* x", (1, INTS), r"Argument 2 of f \(long\*\) is given a buffer of int32"),
        ("double* x", (DOUBLES[::2],), "view with gaps"),
    ],
)
def test_refusals(parameters, arguments, words):
    with pytest.raises(ProgramError, match=words):
        typed(parameters, *arguments)

"""Arguments and constants are converted to what the compiler says a kernel takes, or refused."""

import numpy as np
import pytest

import dse
from dse import CudaSource, ProgramError
from dse.execute.backends.base import Work
from dse.execute.cuda_source import preview
from dse.program.buffers import address_of
from dse.program.planning.plan import finish
from tests.execute.cuda.devices import compiler_with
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
struct Fields { int3 cells; const double* in; double* out[2]; };
struct __align__(16) Padded { char c; double2 v; };
union Either { int i; double d; };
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
    "char*",
    "float**",
    "pointer",
    "double2*",
    "Pair<double, double>*",
    "Either*",
]


@pytest.fixture(scope="module", params=["NVRTC", pytest.param("nvcc", marks=pytest.mark.slow)])
def compiler(request):
    return compiler_with(request.param)


def typed(listed, *arguments):
    source = CudaSource(f"{TYPES}__global__ void f({listed}) {{}}", "f")
    return compiler_with("NVRTC").kernel(source).arguments(Work(None, arguments, (), ()), [])


def test_numbers_get_the_declared_width():
    converted = typed(", ".join(NUMBERS), *(given for given, _ in NUMBERS.values()))
    assert [(each, each.dtype.name) for each in converted] == list(NUMBERS.values())


def test_arrays_pass_as_their_addresses():
    assert typed("") == []
    passed = typed(", ".join([*POINTERS, "int*"]), *[DOUBLES] * len(POINTERS), None)
    assert passed == [address_of(DOUBLES)] * len(POINTERS) + [0]


def test_structs_are_laid_out_as_the_compiler_has_them():
    record, flat = np.array((1, 0.5), "i4, f4")[()], np.array([4, 5, 6], np.int32)
    fields = {"out": (DOUBLES, None), "in": DOUBLES, "cells": (1, 2, 3)}
    listed = "Pair<int, float>, int3, Fields, Padded, Either"
    passed = typed(listed, record, flat, fields, (7, (1, 2)), np.float64(3))
    start = address_of(DOUBLES)
    assert [each.tobytes() for each in passed] == [
        record.tobytes(),
        flat.tobytes(),
        np.array([1, 2, 3, 0], np.int32).tobytes() + np.array([start, start, 0]).tobytes(),
        np.array([7, 0]).tobytes() + np.array([1.0, 2]).tobytes(),
        np.float64(3).tobytes(),
    ]


def test_a_struct_follows_the_macros_that_the_compiler_sets(compiler):
    conditions = [
        "__CUDA_ARCH__ == 800",
        "__CUDACC_VER_MAJOR__ >= 11",
        "defined(__CUDACC_RTC__) || CUDART_VERSION >= 11000",
    ]
    # Each struct has 16 bytes whichever way its #if goes, so its size tells nothing.
    code = "".join(
        f"struct S{place} {{\n#if {condition}\nfloat a;\n#else\ndouble a;\n#endif\ndouble b; }};\n"
        for place, condition in enumerate(conditions)
    )
    source = CudaSource(code + "__global__ void f(S0, S1, S2) {}", "f")
    kernel = compiler_with(compiler.tools[0].name, architecture=80).kernel(source)
    passed = kernel.arguments(Work(None, [(0.5, 2.0)] * 3, (), ()), [])
    assert [each.tobytes()[:4] for each in passed] == [np.float32(0.5).tobytes()] * 3


@pytest.mark.parametrize(
    ("by_libclang", "by_the_compiler"),
    [
        ("int a, b;", "int b, a;"),
        ("int a, b;", "float a; int b;"),
        ("short a; int b;", "int a, b;"),
    ],
)
def test_a_struct_that_the_compiler_sees_otherwise_takes_only_bytes(
    compiler, by_libclang, by_the_compiler
):
    code = f"struct In {{\n#ifdef __clang__\n{by_libclang}\n#else\n{by_the_compiler}\n#endif\n}};"
    code += "struct S { In all[1]; }; __global__ void f(int, S) {}"
    kernel = compiler.kernel(CudaSource(code, "f"))
    with pytest.raises(ProgramError, match="whose layout dse cannot tell"):
        kernel.arguments(Work(None, [0, ([{"a": 1, "b": 2}],)], (), ()), [])
    own = np.array([1, 2], np.int32)
    assert kernel.arguments(Work(None, [0, own], (), ()), [])[1].tobytes() == own.tobytes()


def test_members_may_be_private_qualified_or_in_a_standard_array(compiler):
    code = """#include <array>
    struct In { const int a; volatile float b; };
    class S { double c; std::array<In, 1> d; };
    __global__ void f(S) {}"""
    kernel = compiler.kernel(CudaSource(code, "f"))
    (passed,) = kernel.arguments(Work(None, [(0.5, [(1, 2)])], (), ()), [])
    assert passed.tobytes() == np.array((0.5, 1, 2), "f8, i4, f4").tobytes()


@pytest.mark.parametrize(
    ("parameters", "arguments", "words"),
    [
        ("int n", (1, 2), "has 1 parameters, but is given 2"),
        ("pointer x", (INTS,), r"\(double const\*\) points to float64, .* of int32"),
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
        ("Either e", (np.int32(1),), "has 8 bytes"),
        ("Pair<int, int*> p", (INTS,), "has the members a, b"),
        ("Pair<int, int*> p", ((1, DOUBLES),), "at b, points to int32"),
        ("Pair<int, int*> p", ((1, np.ones(1, np.int32)),), "needs device memory"),
        ("const Pair<int, int*>* p", ((1, INTS),), "needs device memory"),
        ("int n", (INTS,), "cannot hold"),
        ("double* x", (1.5,), "needs a buffer"),
        ("double* x", (np.ones(1),), "needs device memory"),
        ("double* x", (DOUBLES[::2],), "has gaps"),
    ],
)
def test_refusals(parameters, arguments, words):
    with pytest.raises(ProgramError, match=words):
        typed(parameters, *arguments)


def previewed(compiler, code, args=(), functions="f", **more):
    """`args` may be a function of the input and the output, and is then the whole call."""
    p = dse.Program("one")
    x, y = p.input("x", np.ones(4)), p.buffer("y", 4)
    given = {"args": args(x, y)} if callable(args) else {"reads": x, "writes": y, "args": args}
    for place, name in enumerate(functions):
        p.kernel(f"op{place}", CudaSource(TYPES + code, name, **more), **given)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(preview, "Compiler", lambda architecture: compiler)
        return preview.preview(finish(p))


def test_args_go_to_the_parameters_that_are_not_for_buffers(compiler):
    code = "__global__ void f(int n, const double* in, float by, double* out) {}"
    assert "compiles" in previewed(compiler, code, (4, 0.5))
    with pytest.raises(ProgramError, match=r"Parameter 1 of f \(int\) cannot hold 0.5"):
        previewed(compiler, code, (0.5, 4))


@pytest.mark.parametrize("const", ["const double*", "const void*", "const double2*", "pointer"])
def test_a_written_buffer_is_refused_for_a_const_pointer(const):
    code = f"__global__ void f(double* out, {const} __restrict__ in) {{}}"
    with pytest.raises(ProgramError, match="const pointer, but is given the buffer 'y'"):
        previewed(compiler_with("NVRTC"), code)
    assert previewed(compiler_with("NVRTC"), code, lambda x, y: (dse.writes(y), dse.reads(x)))


def test_the_pointers_in_a_struct_are_checked(compiler):
    def call(first, second):
        return lambda x, y: [((1, 1, 1), first(x), (second(y), None))]

    code = "__global__ void f(Fields fields) {}"
    assert previewed(compiler, code, call(dse.reads, dse.writes))
    with pytest.raises(ProgramError, match=r"at in, is a const pointer, but is given .* 'x'"):
        previewed(compiler, code, call(dse.updates, dse.writes))


VARIABLES = """
namespace app { __constant__ double weight[4]; }
static __constant__ Pair<int, float> pair;
__constant__ double known[2] = {1, 2};
__device__ double table[4], scale = 2;
__device__ unsigned done = 0;
__device__ __noinline__ double deep(int i) { return app::weight[i]; }
#define KERNEL(name, work) __global__ void name(const double* x, double* y) { int i = *x; work; }
KERNEL(a, *y = deep(i))
KERNEL(b, *y = pair.b)
KERNEL(c, *y = table[i])
KERNEL(d, *y = known[i] * scale + atomicInc(&done, 4); printf(""))
KERNEL(e, *y = scale)
KERNEL(g, scale = *x)
"""


@pytest.mark.parametrize(
    ("functions", "constants", "words"),
    [
        ("a", {}, 'reads the __constant__ variable app::weight.*constants={"app::weight"'),
        ("b", {"app::weight": [1]}, "reads the __constant__ variable pair"),
        ("c", {}, "reads the __device__ variable table"),
        ("eg", {}, "e and another op's g share the variable scale"),
        ("dd", {}, "d and another op's d share the variable done"),
        ("a", {"weight": [1]}, "no __constant__ or __device__ variable named 'weight'"),
        ("a", {"app::weight": [1] * 5}, "The constant app::weight has 4 items"),
        ("b", {"pair": (0.5, 1)}, "The constant pair, at a, cannot hold 0.5"),
    ],
)
def test_a_variable_that_nothing_fills_is_refused(compiler, functions, constants, words):
    with pytest.raises(ProgramError, match=words):
        previewed(compiler, VARIABLES, functions=functions, constants=constants)


def test_variables_that_are_filled_or_not_read_are_taken(compiler):
    assert previewed(compiler, VARIABLES, functions="de")
    assert previewed(compiler, VARIABLES, functions="dd", constants={"done": 0})
    kernels = (compiler.kernel(CudaSource(TYPES + VARIABLES, name)) for name in "de")
    assert [each.has_state for each in kernels] == [True, False]
    constants = {"app::weight": np.array([1, 2]), "pair": {"b": 0.5, "a": 3}}
    source = CudaSource(TYPES + VARIABLES, "a", constants=constants)
    assert compiler.kernel(source).constant_values(source, []) == {
        "_ZN3app6weightE": np.array([1.0, 2]).tobytes(),
        "pair": np.array((3, 0.5), "i4, f4").tobytes(),
    }

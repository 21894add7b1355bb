"""Prototypes are read as they stand in headers."""

from pathlib import Path

import pytest

from dse import ProgramError
from dse.program.foreign.declaration import read_prototype


def read(text, name=None, flags=None):
    return read_prototype(Path(__file__).with_name("given.h"), text, name, flags)


def short(kind):
    if kind.is_stream:
        return "stream"
    if kind.to is not None:
        return short(kind.to) + "*&"[kind.reference]
    name = "void" if kind.is_void else "?" if kind.dtype is None else kind.dtype.base.str[1:]
    return "const " * kind.const + name


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("void f()", ""),
        ("void f(void);", ""),
        (
            'extern "C" int f(const double *x, double const* y, double* const z);',
            "const f8*, const f8*, f8*",
        ),
        ('\ufeff// a (b);\r\nextern "C" {\r\nint f(int n, /* c, d */\r\n float a);\r\n}', "i4, f4"),
        (
            "int f(size_t, std::int64_t, unsigned, long long int, unsigned char, bool)",
            "u8, i8, u4, i8, u1, b1",
        ),
        ("int f(float* __restrict__ a, float *restrict b, float* RESTRICT c)", "f4*, f4*, f4*"),
        (
            "int f(int n, double a[], const double b[n][3], double (*c)[3], double d[static 4])",
            "i4, f8*, const f8*, f8*, f8*",
        ),
        (
            "typedef float real; typedef const real* in; using id = long; void f(in x, real, id i)",
            "const f4*, f4, i8",
        ),
        ("#define REAL float\nREAL f(REAL* x)", "f4*"),
        ("MY_API const char* MY_CALL f(int n) MY_NOEXCEPT;", "i4"),
        ("MY_API STATUS f(int N, double* A)", "i4, f8*"),
        (
            '[[nodiscard]] __attribute__((visibility("default"))) int f(int n = g(1, 2)) noexcept;',
            "i4",
        ),
        ("static inline int f(int n) { if (n) { return 1; } return 0; }", "i4"),
        (
            "cublasStatus_t f(cublasHandle_t, Solver* s, const struct Mesh* m, MPI_Comm c)",
            "?, ?*, const ?*, ?",
        ),
        (
            "void f(cudaStream_t, CUstream s, const cudaStream_t& r, cudaStream_t* out)",
            "stream, stream, stream, stream*",
        ),
        ("#ifndef A\ntypedef void* cudaStream_t;\n#endif\nvoid f(cudaStream_t)", "stream"),
        ("void f(const double* old, double* new, double complex z)", "const f8*, f8*, c16"),
        ("void f(MPI_Comm c = MPI_COMM_WORLD, app::Solver* s = 0)", "?, ?*"),
        ("template <class T> struct V { T* p; T a; }; void f(V<float>, V<char>*)", "V16, V16*"),
        ("enum __attribute__((packed)) E {A}; enum F {B = 1L << 40}; void f(E, F)", "u1, u8"),
        ("struct __attribute__((packed)) S { char a; int b; }; void f(S s)", "V5"),
        ("#pragma pack(1)\nstruct S { char a; int b; }; void f(S s)", "V5"),
        ("struct S { char a; double2 b; }; void f(S s, long double x)", "V32, ?"),
        ("typedef void* cudaStream_t; typedef cudaStream_t queue; void f(queue q)", "stream"),
        (
            "void f(std::complex<double>* a, float _Complex b, cuDoubleComplex* c, __half* d)",
            "c16*, c8, c16*, f2*",
        ),
        ("enum E {A, B = 2}; enum class F : uint8_t {C}; void f(E e, enum E g, F h)", "u4, u4, u1"),
        (
            "typedef struct N N; struct N { char c; N* next; int a[2*2]; }; void f(N, const N& r)",
            "V32, const V32&",
        ),
        (
            "void f(void (*callback)(int), double** rows, const std::vector<int>& v)",
            "void*, f8**, const ?&",
        ),
        (
            "API(int) f(IN const float* x, _Out_ int* y, CUstream s) NONNULL(1);",
            "const f4*, i4*, stream",
        ),
        ('static_assert(1, "a"); auto f(int2 k, dim3 g, Options o = {}) -> int;', "V8, V12, ?"),
        (
            "BEGIN_DECLS typedef enum : char { A = 1 & 3 } e; enum struct F { B }; void f(e, F)",
            "i1, i4",
        ),
        (
            "struct API S { public: S() : a{1}, b{2} {} int a = 0, b{1}; static int count;"
            "int sum() const { return a + b; } void (*done)(int) = nullptr; }; void f(S s)",
            "V16",
        ),
        (
            "enum { X, Y, AXES }; static constexpr int MORE = AXES + 1;"
            "struct S { int a[(AXES)]; std::array<int, MORE> b; }; void f(S s)",
            "V20",
        ),
        ("#undef A\n#ifdef A\ntypedef float r;\n#else\ntypedef double r;\n#endif\nvoid f(r)", "f8"),
        ("#if 1\nvoid f(int);\n#elif A\nvoid f(char);\n#else\nvoid f(long);\n#endif", "i4"),
        # A layout that cannot be known is not guessed.
        (
            "struct S { int a; MORE(x); }; struct T { int a; virtual int g(); }; void f(S, T)",
            "?, ?",
        ),
        ("struct S { int a; ~S(); }; struct T { int a; T(const T&); }; void f(S, T)", "?, ?"),
        ("#if A\ntypedef float r;\n#else\ntypedef double r;\n#endif\nvoid f(r x)", "?"),
        ("struct S { int a;\n#if A\nint b;\n#endif\n}; void f(S s)", "?"),
        ("struct S { char a; int b; } PACKED; struct B { int a; }; void f(S s, B)", "?, V4"),
        ("struct B { int a; }; struct S : B { int b; }; void f(S s)", "?"),
        (
            "struct S { int a : 3; }; struct T { int a[N]; }; union U { int a; }; void f(S, T, U)",
            "?, ?, ?",
        ),
    ],
)
def test_parameters(text, expected):
    prototype = read(text)
    assert prototype.name == "f"
    assert ", ".join(short(each.type) for each in prototype.parameters) == expected


@pytest.mark.parametrize(
    ("result", "is_status"),
    [("int", True), ("cudaError_t", True), ("void", False), ("bool", False), ("int*", False)],
)
def test_which_results_are_statuses(result, is_status):
    assert read(f"{result} f()").has_status == is_status


def test_the_stored_text_is_one_line_in_the_users_own_names():
    text = 'typedef float real;\nextern "C" API int f(const real* x, // in\n const int& n = 1);'
    assert read(text).text == "int f(const real *x, const int &n)"


@pytest.mark.parametrize(
    ("text", "name", "words"),
    [
        ("scale", None, "has no prototype"),
        ("int f(int n", None, r"cannot be read \(expected '\)'"),
        ("__global__ void f(int n)", None, "give its source to CudaSource"),
        ("int f(const char* format, ...)", None, "variable number"),
        ("int f(float*); int f(double*);", None, "declared in two ways"),
        ("int f(); int g();", None, "2 functions. Choose one, as in name='f'"),
        ("int first(); int g();", "frist", "Did you mean 'first'"),
    ],
)
def test_refusals(text, name, words):
    with pytest.raises(ProgramError, match=words):
        read(text, name)

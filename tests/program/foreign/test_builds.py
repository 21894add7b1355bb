"""Types are those of the library's own build, or else are refused by name."""

import ctypes
import json
import platform
from pathlib import Path

import numpy as np
import pytest

import dse
from dse.program.foreign.declaration import read_prototype, type_flags
from dse.program.foreign.types import as_ctype, leaves
from tests.program.foreign.building import build

REAL = "#ifndef REAL\n#define REAL double\n#endif\nvoid put(double* y, REAL value);"
PUT = '#include "put.h"\nvoid put(double* y, REAL value) { *y = value; }'


def read(folder, text, flags=None, **headers):
    for name, header in headers.items():
        (folder / f"{name}.h").write_text(header)
    return read_prototype(folder / "given.h", text, "f", flags)


@pytest.fixture
def single(tmp_path):
    """A library that was built with a flag which its header does not tell."""
    (tmp_path / "put.h").write_text(REAL)
    (tmp_path / "put.c").write_text(PUT)
    (tmp_path / "build").mkdir()
    return build(tmp_path / "build/libput.so", PUT, "-DREAL=float", f"-I{tmp_path}")


def put(library, **options):
    dse.CFunction(library, library.parents[1] / "put.h", **options)(y := np.zeros(1), 2.5)
    return y[0]


def database(folder, *commands):
    entries = [{"directory": str(folder), "file": file, "command": c} for file, c in commands]
    (folder / "compile_commands.json").write_text(json.dumps(entries))
    return folder / "compile_commands.json"


def test_a_type_that_hangs_on_a_flag_needs_the_flags(single):
    with pytest.raises(dse.ProgramError, match=r"test_builds.py:\d+: .* macro REAL.*flags="):
        put(single)
    assert put(single, flags="-O3 -D REAL=float -Wall") == 2.5
    assert put(single, flags=["-DREAL=float"]) == 2.5


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["REAL=float"], "flags must be like"),
        ("REAL=float", "no file 'REAL=float'"),
        ("@absent.rsp", "absent.rsp, which does not exist"),
        ("-include absent.h", "macro REAL.*absent.h, which was not found"),
    ],
)
def test_a_flag_that_cannot_be_followed_is_not_passed_over(single, flags, words):
    with pytest.raises(dse.ProgramError, match=words):
        put(single, flags=flags)


def test_flags_come_from_the_command_that_compiled_the_function(single):
    (single.parents[1] / "main.c").write_text("int main() { put(0, 1); }")
    commands = ("../main.c", "cc -c ../main.c"), ("../put.c", "cc -DREAL=float -c ../put.c")
    path = database(single.parent, *commands)
    assert put(single) == put(single, flags=path) == put(single, flags=str(path.parent)) == 2.5
    database(single.parent, *commands, ("../put.c", "cc -DREAL=double -c ../put.c"))
    with pytest.raises(dse.ProgramError, match="flags that give put different types"):
        put(single)
    path.write_text('{"a": 1}')
    with pytest.raises(dse.ProgramError, match="not a list of compile commands"):
        put(single)


def test_only_flags_that_bear_on_types_are_kept(tmp_path):
    (tmp_path / "more.rsp").write_text('-I"a b" -isystem /opt/x')
    (tmp_path / "a b").mkdir()
    given = "nvcc -Xcompiler=-fPIC,-fshort-enums --options-file more.rsp -Xclang -load -U A -o x"
    assert type_flags(given.split(), [tmp_path]) == (
        *("-fshort-enums", "-I", str(tmp_path / "a b")),
        *("-isystem", "/opt/x", "-UA"),
    )


SWITCHED = [
    "#ifdef A\ntypedef float r;\n#else\ntypedef double r;\n#endif\ntypedef r T;",
    "#if A == 4\nusing T = float;\n#else\nusing T = double;\n#endif",
    "#define B A\n#if B > 1\n#define R float\n#else\n#define R double\n#endif\ntypedef R T;",
    "#ifdef A\n#define B\n#endif\n#ifdef B\ntypedef float T;\n#else\ntypedef double T;\n#endif",
    "struct T { int a;\n#ifdef A\nint b;\n#endif\n};",
    "struct I { int a;\n#if defined(_WIN32)\n#elif A\nint b;\n#endif\n}; struct T { I i[2]; };",
    "#ifndef A\n#define A 3\n#endif\nconstexpr int n = A; struct T { int a[n]; };",
    "enum { X,\n#ifdef A\nY,\n#endif\nN }; struct T { int a[N]; };",
    "#ifdef A\n#pragma pack(1)\n#endif\nstruct I { int a; }; struct T { char a; int b; };",
    "struct T { char a; int b; }\n#ifdef A\n__attribute__((packed))\n#endif\n;",
    "#ifndef A\n#define A\n#endif\nstruct T { char a; A int b; };",
    '#ifdef A\n#include "narrow.h"\n#else\n#include "wide.h"\n#endif',
]


@pytest.mark.parametrize("text", SWITCHED)
def test_what_a_build_could_have_changed_is_unknown_until_flags_are_given(tmp_path, text):
    headers = {"narrow": "typedef int T;", "wide": "typedef long T;"}
    text += "\nvoid f(T value, const T* pointer);"
    value, pointer = (each.type for each in read(tmp_path, text, **headers).parameters)
    assert value.dtype is pointer.to.dtype is None
    assert "depends on the macro A," in value.doubt and value.doubt == pointer.to.doubt
    assert read(tmp_path, text, flags=()).parameters[0].type.dtype is not None


SETTLED = [
    "#define B 0\n#if B\n#define R float\n#else\n#define R double\n#endif\ntypedef R T;",
    "#undef A\n#ifdef A\ntypedef float T;\n#else\ntypedef double T;\n#endif",
    "#if !defined(T_H)\n#define T_H\ntypedef double T;\n#endif",
    "#ifdef _MSC_VER\ntypedef float T;\n#else\ntypedef double T;\n#endif",
    "#ifdef A\ntypedef float other;\n#endif\ntypedef double T;",
    "#ifdef A\n#define HD __host__ __device__\n#else\n#define HD\n#endif\n"
    "struct T { double a; HD double get() const { return a; } };",
    "struct S {\n#ifdef A\nint b;\n#endif\nint a; }; struct T { S* s; };",
    "enum T : long { X,\n#ifdef A\nY\n#endif\n};",
]


@pytest.mark.parametrize("text", SETTLED)
def test_a_switch_that_cannot_matter_is_not_blamed(tmp_path, text):
    assert read(tmp_path, f"{text}\nvoid f(T value);").parameters[0].type.dtype.itemsize == 8


def test_flags_do_not_settle_what_a_missing_header_may_define(tmp_path):
    text = f'#include "config.h"\n#include <cuda_runtime.h>\n{REAL}'.replace("put", "f")
    with pytest.raises(dse.ProgramError, match=r"macro REAL.* -I for config.h"):
        read(tmp_path, text, flags=())
    prototype = read(tmp_path, text, flags=(), config="#define REAL float")
    assert prototype.text == "void f(double *y, float value)"


def test_no_scalar_of_any_width_passes_for_a_type_in_doubt(single):
    text = "#ifdef A\ntypedef float r;\n#else\ntypedef double r;\n#endif\nvoid put(double*, r);"
    with pytest.raises(dse.ProgramError, match="r depends on the macro A"):
        dse.CFunction(single, text)(np.zeros(1), np.float64(1))


def test_the_stand_ins_for_cudas_types_have_its_layouts(tmp_path):
    pathfinder = pytest.importorskip("cuda.pathfinder")
    items = ["char", "uchar", "short", "ushort", "int", "uint", "long", "ulonglong", "float"]
    names = [f"{item}{n}" for item in (*items, "double") for n in "1234"]
    names += ["dim3", "cuComplex", "cuDoubleComplex", "cudaStream_t", "cudaError_t"]
    members = "".join(f"char before_{name}; {name} a_{name};" for name in names)
    text = f"#include <cuComplex.h>\nstruct S {{ {members} }}; void f(S* s);"
    folder = pathfinder.find_nvidia_header_directory("cudart")
    flags = ["-isystem", folder, "-include", "cuda_runtime_api.h"]
    real, ours = (read(tmp_path, text, each).parameters[0].type.to.dtype for each in (flags, ()))
    assert leaves(ours) == leaves(real)


ODD = """
typedef struct { float lo, hi; } Span __attribute__((aligned(32)));
struct Limits { int count; Span span; };
struct __attribute__((packed)) Packed { char c; double d; };
struct alignas(16) Two { float a; };
struct alignas(16) Four { long a, b; };
struct Wide { char c; Four four; };
extern "C" double odd(const Limits* l, Packed p, Two t, long, long, long, long,
                      Four f, Wide w, float x)
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="elsewhere these are refused")
def test_packed_and_aligned_structs_arrive(tmp_path):
    body = "{ return (long)l % 32 + l->span.hi + p.d + t.a + f.b + w.four.b + x; }"
    odd = dse.CFunction(build(tmp_path / "libodd.so", ODD + body, language="c++"), ODD)
    given = (1, (2, 3)), (4, 50), (600,), 0, 0, 0, 0, (7, 8000), (9, (1, 20000)), 0.5
    assert odd(*given) == 28653.5


def test_a_struct_that_holds_an_array_reaches_ctypes_with_none(tmp_path, monkeypatch):
    """Older ctypes mispasses those on Arm."""
    code = "typedef struct { double a[2][2]; } S; S turn(S s)"
    library = build(tmp_path / "libturn.so", code + "{ s.a[0][0] = s.a[1][1]; return s; }")
    signatures, real = [], ctypes.CFUNCTYPE
    turn = dse.CFunction(library, code)
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    monkeypatch.setattr(ctypes, "CFUNCTYPE", lambda *k: signatures.append(k) or real(*k))
    assert turn(turn([[[1, 2], [3, 4]]])).a[0][:] == [4, 2]

    def has_array(kind):
        members = (member for _, member in getattr(kind, "_fields_", ()))
        return issubclass(kind, ctypes.Array) or any(map(has_array, members))

    assert has_array(as_ctype(np.dtype([("a", "f8", 2)])))
    assert [has_array(kind) for kind in signatures[0]] == [False, False]
    with pytest.raises(dse.ProgramError, match="cannot pass by value on aarch64"):
        dse.CFunction(library, "struct __attribute__((packed)) P { char c; int i; }; void turn(P)")


def doubling(first, line):
    return first + "".join(line.format(i, i + 1) for i in range(60))


ABSURD = {
    "brackets": ("void f(int a[" + "(" * 5000 + "1" + ")" * 5000 + "]);", "cannot be read"),
    "stars": ("void f(int " + "*" * 200_000 + "a);", "too deeply nested"),
    "signs": ("void f(int a[" + "+ " * 500_000 + "1]);", "too deeply nested"),
    "size": ("int a;" * 2**20, "over 4 MiB"),
    "itself": ('#include "given.h"\n#include "given.h"\n', "too large|cannot be read|no function"),
    "macros": (doubling("#define M0 1,\n", "#define M{1} M{0} M{0}\n") + "int a[] = {M60};", "too"),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ABSURD)
def test_an_absurd_header_is_refused_and_the_next_is_read(tmp_path, kind):
    text, words = ABSURD[kind]
    with pytest.raises(dse.ProgramError, match=words):
        read(tmp_path, text)
    assert read(tmp_path, f"void f(int {kind})").text == f"void f(int {kind})"


@pytest.mark.parametrize(
    ("member", "words"), [("S{0} a, b;", "is over 1 MiB"), ("S{0} a;", "nested over 32 deep")]
)
def test_an_absurd_struct_has_no_layout(member, words):
    structs = doubling("struct S0 { char a; };", "struct S{1} {{ " + member + " }};")
    (parameter,) = read_prototype(Path("given.h"), f"{structs} void f(S50 s);", "f").parameters
    assert words in parameter.type.doubt

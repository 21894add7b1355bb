"""Sources compile with the real NVRTC, which needs no GPU, and errors are at the user's lines."""

import shutil
from pathlib import Path

import pytest

import dse
from dse.execute.cuda_source.preview import preview
from dse.execute.cuda_source.unit import names_of, unit_of
from dse.program.loader import load_program
from dse.program.planning.plan import finish
from tests import jobs
from tests.execute.cuda.devices import nvrtc
from tests.execute.cuda.double.kernels import kernels_in

FILES = sorted([*jobs.ROOT.glob("programs/*/*.cu"), *jobs.ROOT.glob("dse/[em]*/**/*.cu")])
INLINE = """
__global__ void fill(double* y, int n) {
  y[threadIdx.x] = n * UNKNOWN;
}
"""


@pytest.mark.parametrize("path", FILES, ids=lambda path: str(path.relative_to(jobs.ROOT)))
def test_our_own_kernels_compile_without_a_remark(path):
    names = list(kernels_in(path.read_text()))
    mangled, log = nvrtc().compile(unit_of(dse.CudaSource(path, "")), names, "sm_80")
    assert (list(mangled), log) == (names, "")
    assert names


@pytest.fixture
def folder(tmp_path):
    nvrtc()
    return Path(shutil.copytree(Path(__file__).with_name("sources"), tmp_path / "my sources"))


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def previewed(folder):
    return preview(finish(load_program(f"{folder}/transposing.py:transposing")()))


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        ("transpose.cu", "__syncthreads", "__sync", r'transpose.cu\(19\): error: .*"__sync"'),
        ("detail/index.cuh", "row * width", "rows * width", r"index.cuh\(8\): error"),
        ("transpose.cu", "detail/i", "details/i", r"transpose.cu\(7\): .*cannot open"),
        ("transposing.py", "app::", "", "no single __global__ function named 'transpose<float, 4>"),
        (
            "transposing.py",
            '"float"',
            '"double"',
            r"\(double const\*\) is given a buffer of float32",
        ),
        ("transposing.py", "[2, 64]", "[512]", "blocks of 1 to 1024 threads, not 4 x 512"),
        ("transposing.py", "transpose.cu", "transposed.cu", "There is no file 'transposed.cu'"),
    ],
)
def test_mistakes_show_with_no_gpu(folder, file, old, new, words):
    edit(folder / file, old, new)
    with pytest.raises(dse.ProgramError, match=rf"(?s)transposing.py:\d+.*{words}"):
        previewed(folder)


def test_an_error_in_inline_text_is_at_its_line_of_python():
    nvrtc()
    p = dse.Program("inline")
    p.kernel("fill", dse.CudaSource(INLINE, "fill"), writes=p.buffer("y", 4), args=(4,))
    line = Path(__file__).read_text().splitlines().index(INLINE.splitlines()[2]) + 1
    with pytest.raises(dse.ProgramError, match=rf"test_nvrtc.py\({line}\): error"):
        preview(finish(p))


HOST = [
    "void launch(int n)\n{ wanted<<<1, 1>>>(0); }",
    'template <class T> void g(T x, int n = {}) { puts("}"); } template void g<int>(int, int);',
    "static cublasHandle_t handle; std::vector<float> y; using std::cout;",
    "struct Solver { Mesh mesh; void helper(); } solver; void Solver::helper() { mesh.go(); }",
    "#define CHECK(call) stop_unless(call)\nvoid stop_unless(int status) { report(status); }",
    "int main() try { CHECK(launch(1)); } catch (...) { return 1; }",
]
DEVICE = [
    "#define TWICE(x) (2 * by_macro(x))\nfloat by_macro(float x) { return x; }",
    "#define HD __host__ __device__\nHD float deep(float x) { return x; }",
    "float helper(float x) { return deep(x); } float by_option() { return 1; }",
    "constexpr int A = 1 << 2, B = A > 2 ? 1 : 2, table[] = {1, 2}; enum { C };",
    "template <class T> struct Traits; template <> struct Traits<float> { typedef int type; };",
    "typedef struct { float v; } Pair; inline Pair operator+(Pair a, Pair) { return a; }",
    "class Grid { public: Grid() : a{1}, b{2} {} void show() { std::cout << a; } int a, b; };",
    "#define KERNEL(name) __global__ void name(float* y, Traits<float>::type launch)",
    "KERNEL(wanted) { *y = TWICE(helper(B)) + table[C] + (Pair{} + Pair{}).v + Grid().a + MORE; }",
]


def test_only_device_code_is_compiled(tmp_path):
    (tmp_path / "include").mkdir()
    (tmp_path / "include/host.h").write_text("\n".join(["#include <cublas_v2.h>", *HOST]))
    lines = ['#include "host.h"', "namespace a {", *HOST, *DEVICE, "}"]
    (tmp_path / "a.cu").write_text("\n".join(lines))
    source = dse.CudaSource(
        tmp_path / "a.cu", "a::wanted", options=("-Iinclude", "-DMORE=by_option()")
    )
    mangled, log = nvrtc().compile(unit_of(source), names_of(source), "compute_80")
    assert mangled, log


@pytest.mark.parametrize("name", ['"two.h"', "<two.h>"])
def test_an_edited_header_is_not_served_from_cupys_cache(tmp_path, name):
    (tmp_path / "two.h").write_text("#define TWO 2")
    source = dse.CudaSource(f"#include {name}", "f", options=(f"-I{tmp_path}",))
    before = unit_of(source)
    edit(tmp_path / "two.h", "2", "2.0")
    assert unit_of(source) != before


def test_dse_space_compiles_a_file_as_windows_saved_it(folder):
    path = folder / "transpose.cu"
    path.write_bytes(b"\xef\xbb\xbf// 5 \xb5s\r\n" + path.read_bytes().replace(b"\n", b"\r\n"))
    shown = jobs.run([*jobs.DSE, "space", f"{folder}/transposing.py:transposing"]).stdout
    assert "CUDA source: compiles with NVRTC" in shown

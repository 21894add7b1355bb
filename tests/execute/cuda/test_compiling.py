"""Sources compile with the real nvcc and NVRTC, which need no GPU."""

import shutil
from pathlib import Path

import pytest

import dse
from dse.execute.cuda_source import cache, preview
from dse.execute.cuda_source.kernel import Compiler
from dse.program.loader import load_program
from dse.program.planning.plan import finish
from tests import jobs
from tests.execute.cuda.devices import compiler_with
from tests.execute.cuda.double.kernels import kernels_in

FILES = sorted([*jobs.ROOT.glob("programs/*/*.cu"), *jobs.ROOT.glob("dse/[em]*/**/*.cu")])
INLINE = """
__global__ void fill(double* y, int n) {
  y[threadIdx.x] = n * UNKNOWN;
}
"""
TOOLS = ["NVRTC", pytest.param("nvcc", marks=pytest.mark.slow)]
both = pytest.mark.parametrize("tool", ["NVRTC", "nvcc"])


@pytest.fixture(params=TOOLS)
def compiler(request, monkeypatch):
    chosen = compiler_with(request.param)
    monkeypatch.setattr(preview, "Compiler", lambda architecture: chosen)
    return chosen


@pytest.mark.parametrize("path", FILES, ids=lambda path: str(path.relative_to(jobs.ROOT)))
def test_our_own_kernels_compile_together(compiler, path):
    names = list(kernels_in(path.read_text()))
    kernels = [compiler.kernel(dse.CudaSource(path, name), names) for name in names]
    assert [each.symbol for each in kernels] == names
    assert len({id(each.compiled) for each in kernels}) == 1


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(Path(__file__).with_name("sources"), tmp_path / "my sources"))


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def previewed(folder):
    return preview.preview(finish(load_program(f"{folder}/transposing.py:transposing")()))


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        ("transpose.cu", "__syncthreads", "__sync", r'transpose.cu\(19\): error: .*"__sync"'),
        ("detail/index.cuh", "row * width", "rows * width", r"index.cuh\(8\): error"),
        ("transpose.cu", "detail/i", "details/i", r"transpose.cu[(:]7.*details/index.cuh"),
        ("transposing.py", "app::", "", "no single __global__ function named 'transpose<float, 4>"),
        ("transposing.py", "=np.float32", "=np.float64", "points to float32, .* 'x' of float64"),
        ("transposing.py", "[2, 64]", "[512]", "blocks of 1 to 1024 threads, not 4 x 512"),
        ("transposing.py", "transpose.cu", "transposed.cu", "There is no file 'transposed.cu'"),
    ],
)
def test_mistakes_show_with_no_gpu(compiler, folder, file, old, new, words):
    edit(folder / file, old, new)
    with pytest.raises(dse.ProgramError, match=rf"(?s)transposing.py:\d+.*{words}"):
        previewed(folder)


def test_an_error_in_inline_text_is_at_its_line_of_python(compiler):
    line = Path(__file__).read_text().splitlines().index(INLINE.splitlines()[2]) + 1
    with pytest.raises(dse.ProgramError, match=rf"test_compiling.py\({line}\): error"):
        compiler.kernel(dse.CudaSource(INLINE, "fill"))


HOST_CLASS = """
#include <map>
#include <string>
template <class F> __global__ void apply(F f) { f(threadIdx.x); }
template <class T> struct Field {
  std::map<std::string, T> tags;
  T* cells;
  void zero();
};
template <class T> void Field<T>::zero() {
  T* own = cells;
  apply<<<1, 32>>>([=] __device__(int i) { own[i] = 0; });
}
template struct Field<float>;
template <class T> static __global__ void halve(T* x) { x[threadIdx.x] *= T(0.5); }
"""


@both
def test_host_code_may_stand_beside_a_kernel_that_keeps_denormals(tool):
    kernel = compiler_with(tool).kernel(dse.CudaSource(HOST_CLASS, "halve<float>"))
    assert kernel.declared.text == "__global__ void halve<float>(float*)"
    assert f".entry {kernel.symbol}(" in kernel.compiled.ptx
    assert "mul.f32" in kernel.compiled.ptx
    assert kernel.compiled.image.startswith(b"\x7fELF")


def test_denormals_are_flushed_if_the_user_asks(compiler):
    code = "__global__ void halve(float* x) { *x *= 0.5f; }"
    kernel = compiler.kernel(dse.CudaSource(code, "halve", options=["-ftz=true"]))
    assert "mul.ftz.f32" in kernel.compiled.ptx


def test_a_macro_is_text_to_the_compiler_and_to_no_shell(compiler, tmp_path):
    code = "__device__ const int a[] = {ITEMS}; __global__ void f(int* y) { *y = a[*y] + *TEXT; }"
    macros = {"ITEMS": "5, 6", "TEXT": f'"$(touch {tmp_path}/ran)"'}
    kernel = compiler.kernel(dse.CudaSource(code, "f", macros=macros))
    assert "{5, 0, 0, 0, 6" in kernel.compiled.ptx
    assert not (tmp_path / "ran").exists()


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


def test_nvrtc_is_given_only_device_code(tmp_path):
    (tmp_path / "include").mkdir()
    first = ["#include <cublas_v2.h>", "#include <iostream>", "#include <vector>"]
    (tmp_path / "include/host.h").write_text("\n".join([*first, *HOST]))
    lines = ['#include "host.h"', "namespace a {", *HOST, *DEVICE, "}"]
    (tmp_path / "a.cu").write_text("\n".join(lines))
    options = "-Iinclude", "-DMORE=by_option()"
    source = dse.CudaSource(tmp_path / "a.cu", "a::wanted", options=options)
    # 2 * 1 + 1 + 0 + 1 + 1, as a float.
    assert str(0x40A00000) in compiler_with("NVRTC").kernel(source).compiled.ptx


def test_nvrtc_takes_over_where_nvcc_lacks_a_header_or_is_newer_than_the_driver():
    compiler_with("nvcc"), compiler_with("NVRTC")
    code = "#include <cusolverNone.h>\n__global__ void f() {}"
    assert Compiler(90).kernel(dse.CudaSource(code, "f")).compiled.compiler == "NVRTC"
    assert [each.name for each in Compiler(90, driver_major=1).tools] == ["NVRTC"]


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("line", ['#include "two.h"', "#define NAME <two.h>\n#include NAME"])
def test_the_disk_cache_serves_a_source_until_a_header_changes(tmp_path, monkeypatch, tool, line):
    def compiled():
        code = f"#include <cstdint>\n{line}\n__global__ void f(int32_t* y) {{ *y = TWO; }}"
        source = dse.CudaSource(code, "f", options=(f"-I{tmp_path}",))
        return compiler_with(tool).kernel(source).compiled.ptx

    (tmp_path / "two.h").write_text("#define TWO 2222")
    first = compiled()
    with monkeypatch.context() as patch:
        patch.delattr(type(compiler_with(tool).tools[0]), "compile")
        assert compiled() == first
    edit(tmp_path / "two.h", "2222", "3333")
    assert "2222" in first and "3333" in compiled()


def test_the_disk_cache_is_bounded_and_outlives_damage(tmp_path, monkeypatch):
    compiled = compiler_with("NVRTC").kernel(dse.CudaSource("__global__ void f() {}", "f")).compiled
    monkeypatch.setenv("DSE_CACHE", str(tmp_path))
    cache.store("one", compiled)
    (path,) = tmp_path.glob("*/*")
    monkeypatch.setattr(cache, "_MAX_BYTES", 2.5 * path.stat().st_size)
    for key in ("two", "three", "four"):
        cache.store(key, compiled)
    first, second = tmp_path.glob("*/*")
    first.write_text("[")
    assert cache.load(first.stem) is None
    assert cache.load(second.stem).image == compiled.image


@pytest.mark.slow
def test_dse_space_compiles_a_file_as_windows_saved_it(folder):
    compiler_with("nvcc")
    path = folder / "transpose.cu"
    path.write_bytes(b"\xef\xbb\xbf// 5 \xb5s\r\n" + path.read_bytes().replace(b"\n", b"\r\n"))
    shown = jobs.run([*jobs.DSE, "space", f"{folder}/transposing.py:transposing"]).stdout
    assert "CUDA source: compiles with nvcc" in shown

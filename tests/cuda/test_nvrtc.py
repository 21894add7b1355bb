"""Every CUDA source compiles with the real NVRTC, which needs no GPU."""

import re

import numpy as np
import pytest

from dse.execute.backends.signature import parameters_of
from tests.cuda.double.kernels import kernels_in
from tests.jobs import ROOT

nvrtc = pytest.importorskip("cupy_backends.cuda.libs.nvrtc")

from tests.cuda.job_backend import SOURCE  # noqa: E402

FILES = sorted([*ROOT.glob("programs/*/*.cu"), *ROOT.glob("dse/measure/*.cu")])
SOURCES = {str(path.relative_to(ROOT)): path.read_text() for path in FILES} | {"tests": SOURCE}
CUPYS_OPTIONS = ["--std=c++17", "-ftz=true", "--device-as-default-execution-space"]


def compiled(code, architecture):
    """The binary, the PTX and the compiler's remarks."""
    program = nvrtc.createProgram(code, "kernels.cu", (), ())
    try:
        nvrtc.compileProgram(program, [*CUPYS_OPTIONS, f"-arch={architecture}"])
        ptx = nvrtc.getPTX(program).decode()
        return nvrtc.getCUBIN(program), ptx, nvrtc.getProgramLog(program)
    except nvrtc.NVRTCError:
        raise SyntaxError(nvrtc.getProgramLog(program)) from None
    finally:
        nvrtc.destroyProgram(program)


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("name", SOURCES)
def test_kernels_compile_and_take_the_widths_that_dse_passes(name, architecture):
    code = SOURCES[name]
    binary, ptx, remarks = compiled(code, architecture)
    assert binary.startswith(b"\x7fELF")
    assert remarks.strip("\0\n") == ""
    entries = dict(re.findall(r"\.entry (\w+)\(([^)]*)\)", ptx))
    assert entries
    assert entries.keys() == kernels_in(code).keys()
    for function, listed in entries.items():
        assert f".text.{function}".encode() in binary
        bits = [int(each) for each in re.findall(r"\.param \.[a-z](\d+)", listed)]
        read = parameters_of(code, function)
        assert bits == [64 if each.pointer else 8 * np.dtype(each.dtype).itemsize for each in read]


def test_a_mistake_does_not_compile():
    with pytest.raises(SyntaxError, match="__shfl_dwon_sync"):
        compiled(SOURCES["programs/spmv/kernels.cu"].replace("down", "dwon"), "sm_80")

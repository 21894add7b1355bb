"""What a CUDA test runs on: the test double, or (with the `gpu` mark) a real device."""

import fcntl
import json
import os
import shutil
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest

from dse.core.digest import digest
from dse.execute.backends.choose import has_gpu
from dse.execute.cuda_source.kernel import Compiler
from tests import jobs
from tests.execute.cuda.double import driver

SITE = Path(__file__).parent / "double" / "site"
# The roofline's loads are sized for a real GPU, so the double only checks their launches.
DOUBLE_LOADS = {"DOUBLE_IDLE_KERNELS": "update scan multiply_add", "DOUBLE_MIB": 16}
DEVICES = ["double", pytest.param("gpu", marks=pytest.mark.gpu)]


def need_compiler():
    if not shutil.which("g++"):
        pytest.skip("g++ is not installed")


def lacks_libclang(scenario):
    """The GPU kit has no room for it, but C functions, structs and host code need it."""
    return scenario.startswith(("a C ", "a struct of", "variants")) and not find_spec("clang")


def compiler_with(tool, architecture=90):
    """One that has only nvcc, or only NVRTC."""
    compiler = Compiler(architecture)
    compiler.tools = [each for each in _tools() if each.name == tool]
    if not compiler.tools:
        (pytest.fail if os.environ.get("DSE_CI") else pytest.skip)(f"{tool} is not installed")
    return compiler


@cache
def _tools():
    return Compiler(90).tools


@cache
def environment_for(device):
    """The variables under which a job's `import cupy` and the CUDA driver are the device's."""
    if device == "gpu":
        if not has_gpu():
            pytest.skip("no CUDA device")
        return {}
    need_compiler()
    folder = Path(os.environ["DSE_CACHE"], "driver")
    folder.mkdir(exist_ok=True)
    driver.build(folder)
    libraries = filter(None, (str(folder), os.environ.get("LD_LIBRARY_PATH")))
    return {
        "PYTHONPATH": os.pathsep.join([str(SITE), jobs.environment()["PYTHONPATH"]]),
        "LD_LIBRARY_PATH": os.pathsep.join(libraries),
    }


@cache
def outcomes(device, module, **variables):
    """Run a module's scenarios on two ranks, once. Each outcome is a list with an entry a rank."""
    name = digest([device, module, sorted(variables.items())])
    path = Path(os.environ["DSE_TEST_OUTCOMES"], f"{name}.json")
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Another worker may be running the same job.
        if not path.exists():
            written = path.with_suffix(".new")
            command = [*jobs.mpirun(2), sys.executable, "-m", "mpi4py", "-m", module, written]
            jobs.run(command, timeout=1700, **environment_for(device), **variables)
            written.rename(path)
    return json.loads(path.read_text())

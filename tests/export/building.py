"""Compile exported headers: against the tutorial's stand-in for CUDA, and a real MPI."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from tests import jobs

TUTORIAL = jobs.ROOT / "docs" / "cpp"
STRICT = ["-std=c++17", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]


def lacking(reason):
    """CI installs every tool, so there a missing one is a failure."""
    (pytest.fail if os.environ.get("DSE_CI") else pytest.skip)(reason)


def need(*programs):
    for program in programs:
        if not shutil.which(program, path=jobs.environment()["PATH"]):
            lacking(f"{program} is not installed")


def compiled(folder, source, *flags):
    need("g++", "mpicxx")
    (folder / "main.cpp").write_text(source)
    host = ["-I", TUTORIAL / "host", "-pthread", "-DOMPI_SKIP_MPICXX"]
    jobs.run(["mpicxx", *STRICT, *host, "main.cpp", *flags, "-o", "main"], cwd=folder)
    return folder / "main"


def check_with_nvcc(folder):
    """What `compiled` built also compiles against the real CUDA."""
    need("nvcc")
    mpi = ["-isystem", Path(sys.prefix, "include"), "-DOMPI_SKIP_MPICXX"]
    strict = ["-std=c++17", "-Werror", "all-warnings"]
    jobs.run(["nvcc", *strict, *mpi, "-x", "cu", "-c", "main.cpp"], cwd=folder)

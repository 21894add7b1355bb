"""Small shared libraries, built with g++."""

import os
import subprocess
from functools import cache
from pathlib import Path

import dse
from tests.execute.cuda.devices import need_compiler

HERE = Path(__file__).parent


def build(path, code, *flags, language="c"):
    need_compiler()
    command = ["g++", "-shared", "-fPIC", "-x", language, "-", "-x", "none", "-o", path, *flags]
    subprocess.run(command, input=code, text=True, check=True)
    return path


@cache
def app_library():
    path = Path(os.environ["DSE_CACHE"], "libapp.so")
    return build(path, (HERE / "app.cpp").read_text(), f"-I{HERE}", language="c++")


def app(name, **options):
    return dse.CFunction(app_library(), HERE / "app.h", name=name, **options)

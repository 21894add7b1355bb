"""`file.py:function` works like a bundled name, and failures show the user's lines alone."""

import random
import sys

import pytest

import dse
from dse.program.loader import load_program
from dse.programs.spmv import spmv
from tests.plans import structure_of

GOOD = """import dse
def build(comm, name="fill"):
    p = dse.Program("mine")
    p.kernel(name, print, writes=p.buffer("y", 1))
    return p
"""


@pytest.fixture
def build(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def build(text, file="solver.py", function="build", **settings):
        (tmp_path / file).write_text(text)
        return structure_of(load_program(f"{file}:{function}"), 2, settings)

    return build


def failure(build, text, **options):
    with pytest.raises(dse.InputError) as caught:
        build(text, **options)
    return str(caught.value)


def test_a_bundled_name_in_any_case():
    assert load_program("SpMV") is spmv


@pytest.mark.parametrize("file", ["solver.py", "my solver:v2.py", "random.py"])
def test_a_file_and_its_settings(build, file):
    (op,) = build(GOOD, file, name="other").ops
    assert (op.name, op.source) == ("other", f"{file}:4")
    assert sys.modules["random"] is random


def test_a_file_may_import_its_neighbours(build, tmp_path):
    (tmp_path / "solver_parts.py").write_text(GOOD)
    assert build("from solver_parts import build").ops[0].source == "solver_parts.py:4"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("spvm", "There is no program named 'spvm'. Did you mean 'spmv'?"),
        ("absent.py:build", "There is no Python file 'absent.py'."),
        ("solver.py", "Name the function that builds the program too: solver.py:FUNCTION."),
    ],
)
def test_a_bad_name(name, message):
    with pytest.raises(dse.InputError) as caught:
        load_program(name)
    assert message in str(caught.value)


def test_a_misspelt_function(build):
    assert "in solver.py named 'biuld'. Did you mean 'build'?" in failure(
        build, GOOD, function="biuld"
    )


def test_a_function_that_returns_no_program(build):
    text = GOOD.replace("return p", "pass")
    assert failure(build, text) == "build must return a dse.Program, but returned None."


@pytest.mark.parametrize(
    ("old", "new", "line", "error"),
    [
        ("import dse", "import absent_module", 1, "ModuleNotFoundError"),
        ("return p", "return p p", 5, "SyntaxError"),
        ("return p", "return 1 / 0", 5, "ZeroDivisionError"),
        ("return p", "raise SystemExit(0)", 5, "SystemExit"),
        ("writes=", "write=", 4, "TypeError"),
        ('"y", 1', '"y", 1, "float63"', 4, "TypeError"),
        ("return p", "import json; json.loads('{')", 5, "JSONDecodeError"),
    ],
)
def test_an_exception_shows_the_users_line_and_no_other(build, old, new, line, error):
    message = failure(build, GOOD.replace(old, new))
    assert f'solver.py", line {line}' in message
    assert new in message
    assert error in message
    assert message.count('File "') == 1

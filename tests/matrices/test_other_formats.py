"""Harwell-Boeing, MATLAB and PETSc files."""

import gzip
import io
import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.io import hb_write, savemat

from dse.errors import InputError
from dse.matrices import read_matrix
from tests.inputs.samples import SAVED_AS, mutate, tar, write

VALUES = [[1.5, 0, -2], [0, 0.25, 0]]
MATRIX = sparse.csc_array(VALUES)
LOWER = ["  1  3  4", "  1  2  2", "  1.50E+00 -2.00E+00", "  2.50E-01"]


@pytest.fixture
def read(tmp_path):
    return lambda content: read_matrix(write(tmp_path, content, "it's a matrix")).toarray().tolist()


def harwell(kind="RUA", formats="(3I3)           (3I3)           (2E10.2)", body=LOWER, sides=0):
    counts = "".join(f"{count:14}" for count in (4 + sides, 1, 1, 2, sides))
    return "\n".join(["Title", counts, f"{kind:14}{2:14}{2:14}{3:14}{0:14}", formats, *body, ""])


def matlab(version="5", **variables):
    savemat(content := io.BytesIO(), variables, format=version)
    return content.getvalue()


def test_what_scipy_writes_is_read(read):
    matrix = sparse.random_array((40, 40), density=0.2, rng=0, format="csc")
    hb_write(content := io.StringIO(), matrix)
    assert read(content.getvalue()) == matrix.toarray().tolist()


@pytest.mark.parametrize(
    "content",
    [
        *(
            SAVED_AS[form](harwell())
            for form in ("plain", "crlf", "cr", "bom", "gzip", "no last newline")
        ),
        "".join(f"{line:80}\n" for line in harwell().splitlines()),
        harwell(formats="(3I3)(3I3)(1P,2D10.2)").replace("E+", "D+"),
        harwell(body=["F   1   0", *LOWER, "  1.00E+00  1.00E+00"], sides=1),
        tar({"m/m.rb": harwell("RRA").lower(), "m/m_b.mtx": ""}),
        harwell(formats="(3I1)(3I1)(2E9.2)", body=["134", "122", " 1.50E+00-2.00E+00", LOWER[3]]),
    ],
    ids=range(11),
)
def test_forms_of_harwell_boeing(read, content):
    assert read(content) == [[1.5, 0], [-2, 0.25]]


def test_a_symmetric_one_is_expanded(read):
    assert read(harwell("RSA")) == [[1.5, -2], [-2, 0.25]]


def test_a_pattern_is_ones(read):
    assert read(harwell("PSA", "(3I3)(3I3)", LOWER[:2])) == [[1, 1], [1, 1]]


@pytest.mark.parametrize(
    "content",
    [
        matlab(K=MATRIX, b=np.ones((2, 2)), note="text"),
        matlab(Problem={"A": MATRIX, "Zeros": MATRIX * 2, "name": "m"}),
        matlab(dense=np.array(VALUES), b=[1, 2]),
        gzip.compress(matlab(K=MATRIX)),
        matlab("4", K=MATRIX),
    ],
    ids=range(5),
)
def test_forms_of_matlab(read, content):
    assert read(content) == VALUES


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (harwell("CUA"), "Harwell-Boeing file that SciPy cannot read .*\n  Rscript"),
        (harwell(body=LOWER[:3]), "Harwell-Boeing"),
        (harwell(body=["  1  3  3", *LOWER[1:]]), "2 entries, which is not what it announces"),
        (harwell(body=[LOWER[0], "  1  2  3", *LOWER[2:]]), "indices must be < 2"),
        (harwell(body=[LOWER[0], "  1  2", *LOWER[2:]]), "Harwell-Boeing"),
        (matlab(b=[1, 2]), "MATLAB file, but none of its variables is a matrix"),
        (matlab(K=MATRIX)[:-9], "MATLAB file, but damaged or cut short"),
        (b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM", "MATLAB 7.3 file.*\n  python .*mat73"),
        (np.array([1211216, 1, 1, 0, 0], ">i4").tobytes(), "PETSc binary.*\n  python .*petsc4py"),
        (np.array([1211216, 1, 1, 0, 0], ">i8").tobytes(), "PETSc binary"),
    ],
    ids=range(10),
)
def test_a_refusal_names_the_format(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_the_line_that_converts_one_of_several_matrices_works(read, tmp_path):
    with pytest.raises(InputError, match=r"several matrices \('K', 'M'\)") as caught:
        read(matlab(K=MATRIX, M=MATRIX * 2))
    line, path = str(caught.value).splitlines()[-1], str(Path(sys.executable).parent)
    environment = os.environ | {"PATH": path}
    subprocess.run(line, shell=True, check=True, cwd=tmp_path, env=environment, timeout=60)
    assert read_matrix(tmp_path / "matrix.mtx").toarray().tolist() == VALUES


def test_damaged_harwell_boeing_gives_a_result_or_a_clear_error(read):
    refused = 0
    for seed in range(300):
        try:
            read(mutate(harwell("RSA").encode(), random.Random(seed)))
        except InputError:
            refused += 1
    assert 100 < refused < 300

"""Harwell-Boeing and MATLAB files, which SciPy reads, and how to convert what it does not."""

import io
import re
import shlex
import sys
from itertools import islice
from typing import Any

import numpy as np
from scipy.io import hb_read, loadmat
from scipy.sparse import coo_array, csr_array, issparse

from dse.errors import InputError
from dse.files import PathLike, expanded
from dse.inputs.files import Stream, excerpt, whole_text
from dse.matrices.limits import check_indices, check_size
from dse.matrices.market import with_symmetry

_HARWELL = re.compile(rb".*[\r\n][\d\s]+[\r\n][rcip][usrhz][ae](?: +\d+){3}", re.I)
# It has no magic number, only a type, two sizes, a flag and the length of a name.
_MATLAB_4 = re.compile(rb"(?s)[\0-\x34]\0{3}.{8}[\0\1]\0{3}[^\0]\0{3}|\0\0[\3\4].{9}\0{3}[\0\1]")
_SYMMETRIES = {"S": "symmetric", "H": "hermitian", "Z": "skew-symmetric"}

# Each takes the file as its first argument.
_FROM_HARWELL = """Rscript -e 'Matrix::writeMM(Matrix::readHB(commandArgs(TRUE)), "matrix.mtx")'"""
_IN_PYTHON = """python -c 'import sys, scipy as s; {}; s.io.mmwrite("matrix.mtx", A)'"""
_FROM_MATLAB = _IN_PYTHON.format("A = s.io.loadmat(sys.argv[1])[sys.argv[2]]")
_FROM_HDF5 = _IN_PYTHON.format(
    'import mat73; M = mat73.loadmat(sys.argv[1]); A = M.get("Problem", M)[sys.argv[2]]'
)
_FROM_PETSC = _IN_PYTHON.format(
    "from petsc4py import PETSc as P; M = P.Mat().load(P.Viewer().createBinary(sys.argv[1])); "
    "A = s.sparse.csr_array(M.getValuesCSR()[::-1], M.size)"
)


def parse_other(content: Stream, path: PathLike) -> csr_array | None:
    """None if the first bytes are those of none of these formats."""
    start = content.peek()[:512]
    if _HARWELL.match(start):
        return _parse_harwell(content, path)
    if start[124:128] == b"\0\2IM":
        raise InputError(
            f"{path} is a MATLAB 7.3 file, which SciPy cannot read. After `pip install mat73`, "
            f"this converts its matrix A:{_command(_FROM_HDF5, path, 'A')}"
        )
    # Its class number, 4 or 8 bytes wide. petsc4py would start PETSc on one rank of the job.
    if start.removeprefix(bytes(4)).startswith((1211216).to_bytes(4)):
        raise InputError(
            f"{path} is a PETSc binary file. With petsc4py, this converts it:"
            f"{_command(_FROM_PETSC, path)}"
        )
    is_matlab = start[124:128] in (b"\0\1IM", b"\1\0MI") or _MATLAB_4.match(start)
    return _parse_matlab(content, path) if is_matlab else None


def _parse_harwell(content: Stream, path: PathLike) -> csr_array:
    """SciPy takes only real, unsymmetric files with no right sides, so it is given one."""
    lines = whole_text(content, path, sys.maxsize).upper().replace("D", "E").rstrip().split("\n")
    try:
        _, counts, kind, formats, *body = map(str.rstrip, lines)
        rest = iter(body[int(counts[56:70] or 0) > 0 :])
        widths = re.findall(r"[IE](\d+)", formats)
        parts = [
            _spaced(" ".join(islice(rest, int(count))), int(widths[index]))
            for index, count in enumerate(counts.split()[1 : 3 if kind[0] == "P" else 4])
        ]
        if kind[0] == "P":  # A pattern has no values.
            parts.append("1 " * len(parts[1].split()))
        sizes = f"{'C' if kind[0] == 'C' else 'R'}U{kind[2:56]:54}{0:14}"
        header = ["-" * 80, f"{3:14}{1:14}{1:14}{1:14}", sizes, "(1I9) (1I9) (1E9.1)"]
        matrix = hb_read(io.StringIO("\n".join(header + parts)), spmatrix=False)
        if matrix.nnz != int(kind.split()[3]):
            raise ValueError(f"it has {matrix.nnz:,} entries, which is not what it announces")
        return _checked(matrix, path, _SYMMETRIES.get(kind[1], "general"))
    except InputError:
        raise
    except (ValueError, SyntaxError, LookupError, ArithmeticError, TypeError, re.error) as error:
        raise InputError(
            f"{path} is a Harwell-Boeing file that SciPy cannot read ({error}). If it is whole "
            f"and holds real numbers, R converts it:{_command(_FROM_HARWELL, path)}"
        ) from None


def _spaced(fields: str, width: int) -> str:
    """A Fortran field that is full touches the one before it, but SciPy needs a space."""
    return " ".join(re.findall(rf"\S{{1,{width}}}", fields[::-1]))[::-1]


def _parse_matlab(content: Stream, path: PathLike) -> csr_array:
    try:
        variables = loadmat(io.BytesIO(content.read()), spmatrix=False, simplify_cells=True)
        problem = variables.get("Problem")  # As SuiteSparse saves a matrix, with its vectors.
        if isinstance(problem, dict) and "A" in problem:
            variables = {"A": problem["A"]}
        found = {name: each for name, each in variables.items() if _is_matrix(each)}
        found = {name: each for name, each in found.items() if issparse(each)} or found
        if len(found) == 1:
            return _checked(found.popitem()[1], path)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # SciPy raises a dozen kinds.
        raise InputError(f"{path} is a MATLAB file, but damaged or cut short: {error}.") from None
    if not found:
        raise InputError(f"{path} is a MATLAB file, but none of its variables is a matrix.")
    raise InputError(
        f"{path} is a MATLAB file with several matrices ({', '.join(map(excerpt, found))}). "
        f"This converts one:{_command(_FROM_MATLAB, path, next(iter(found)))}"
    )


def _is_matrix(value: Any) -> bool:
    return len(getattr(value, "shape", ())) == 2 and value.dtype.kind in "biufc"


def _checked(matrix: Any, path: PathLike, symmetry: str = "general") -> csr_array:
    check_size(path, matrix.shape, matrix.size)
    check_indices(matrix)
    # MATLAB stores whole doubles in the smallest type that holds them.
    listed = coo_array(matrix.astype(np.result_type(matrix.dtype, float)))
    return with_symmetry(listed, symmetry, path).tocsr()


def _command(program: str, path: PathLike, *more: str) -> str:
    return f"\n  {program} {shlex.join([str(expanded(path)), *more])}"

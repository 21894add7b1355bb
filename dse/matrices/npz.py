"""Files of `scipy.sparse.save_npz`. SciPy trusts their sizes and indices, so check those here."""

import math
import tokenize
import zipfile
from typing import IO

import numpy as np
from numpy.lib import format as npy
from scipy.sparse import csr_array, load_npz

from dse.errors import InputError
from dse.files import PathLike
from dse.matrices.limits import check_indices, check_memory, check_size

_INDEX_ARRAYS = ("shape", "indices", "indptr", "row", "col", "coords", "offsets")
_KINDS = {"data": "biufc", **dict.fromkeys(_INDEX_ARRAYS, "iu")}
_MALFORMED = (ValueError, KeyError, TypeError, IndexError, AttributeError, ArithmeticError)


def parse_npz(archive: zipfile.ZipFile, file: IO[bytes], path: PathLike) -> csr_array:
    if not {"format.npy", "shape.npy", "data.npy"} <= set(archive.namelist()):
        raise InputError(
            f"{path} holds NumPy arrays, but no sparse matrix. Write it with scipy.sparse.save_npz."
        )
    size = sum(member.file_size for member in archive.infolist())
    check_memory(f"{path} claims to hold {size:,} bytes", 2 * size)
    try:
        counts = {name: _count_items(archive, name) for name in archive.namelist()}
        if counts["shape.npy"] != 2:
            raise ValueError("it does not have two dimensions")
        with archive.open("shape.npy") as member:
            rows, columns = map(int, np.load(member))
        check_size(path, (rows, columns), counts["data.npy"])
        file.seek(0)
        matrix = load_npz(file)
        check_indices(matrix)
        matrix = csr_array(matrix)
        matrix.sum_duplicates()
    except InputError:
        raise
    except (*_MALFORMED, SyntaxError, tokenize.TokenError) as error:
        raise InputError(f"{path} is not a sound SciPy .npz file: {error}.") from None
    return matrix


def _count_items(archive: zipfile.ZipFile, name: str) -> int:
    with archive.open(name) as member:
        if npy.read_magic(member) == (1, 0):
            shape, _, dtype = npy.read_array_header_1_0(member)
        else:
            shape, _, dtype = npy.read_array_header_2_0(member)
    count = math.prod(shape)
    if not 0 <= count * max(dtype.itemsize, 1) <= archive.getinfo(name).file_size:
        raise ValueError(f"{name} claims {count:,} items, which is more than it holds")
    stem = name.removesuffix(".npy")
    kinds = _KINDS.get(stem, dtype.kind)
    if dtype.kind not in kinds:
        raise ValueError(f"{name} has the type {dtype}")
    return count

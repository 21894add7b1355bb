"""CuPy's bindings of cuSPARSE's generic product, for int32 indices and float64 values."""

import ctypes
import itertools

import numpy as np
from scipy import sparse

from tests.execute.cuda.double.device import device_bytes, enqueue, slow_calls

CUDA_R_64F = 1
CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO = 2, 0
CUSPARSE_OPERATION_NON_TRANSPOSE = CUSPARSE_MV_ALG_DEFAULT = 0
_HANDLE, _WORK_BYTES = 0xC5, 64

descriptors = {}  # Addresses only: as in cuSPARSE, a descriptor keeps no memory alive.
_preprocessed = {}
_numbers = itertools.count(1000)


def get_cusparse_handle():
    return _HANDLE


def _create(*fields):
    slow_calls["descriptor"] += 1
    descriptors[number := next(_numbers)] = fields
    return number


def createCsr(
    rows, cols, nnz, csrRowOffsets, csrColind, csrValues,
    csrRowOffsetsType, csrColIndType, idxBase, valueType,
):  # fmt: skip
    assert csrRowOffsetsType == csrColIndType == CUSPARSE_INDEX_32I
    assert (idxBase, valueType) == (CUSPARSE_INDEX_BASE_ZERO, CUDA_R_64F)
    assert 0 < nnz <= rows * cols
    return _create("matrix", rows, cols, nnz, csrRowOffsets, csrColind, csrValues)


def createDnVec(size, values, valueType):
    assert values and valueType == CUDA_R_64F
    return _create("vector", size, values)


def destroySpMat(desc):
    assert descriptors.pop(desc)[0] == "matrix"


def destroyDnVec(desc):
    assert descriptors.pop(desc)[0] == "vector"


def spMV_bufferSize(handle, opA, alpha, matA, vecX, beta, vecY, computeType, alg):
    assert (handle, computeType) == (_HANDLE, CUDA_R_64F)
    assert (opA, alg) == (CUSPARSE_OPERATION_NON_TRANSPOSE, CUSPARSE_MV_ALG_DEFAULT)
    assert descriptors[matA][1:3] == (descriptors[vecY][1], descriptors[vecX][1])
    return _WORK_BYTES


def setStream(handle, stream):
    assert handle == _HANDLE


def preprocess(*arguments):
    device_bytes(arguments[-1], spMV_bufferSize(*arguments[:-1]))
    slow_calls["preprocessing"] += 1
    _preprocessed[arguments[3]] = arguments[-1]


def spMV(handle, opA, alpha, matA, vecX, beta, vecY, computeType, alg, externalBuffer):
    needed = spMV_bufferSize(handle, opA, alpha, matA, vecX, beta, vecY, computeType, alg)
    device_bytes(externalBuffer, needed)
    assert _preprocessed[matA] == externalBuffer, "the analysis is in another work space"
    _, rows, columns, entries, *addresses = descriptors[matA]
    starts = _array(addresses[0], rows + 1, np.int32)
    indices = _array(addresses[1], entries, np.int32)
    values = _array(addresses[2], entries, np.float64)
    x = _array(descriptors[vecX][2], columns, np.float64)
    y = _array(descriptors[vecY][2], rows, np.float64)
    scale, keep = (ctypes.c_double.from_address(each).value for each in (alpha, beta))

    def run():
        matrix = sparse.csr_array((values, indices, starts), (rows, columns))
        y[...] = scale * (matrix @ x) + (keep * y if keep else 0)

    enqueue(run)


def _array(address, size, dtype):
    return device_bytes(address, size * np.dtype(dtype).itemsize).view(dtype)

"""RawKernel on kernels built for the host. It refuses whatever would be garbage on a GPU."""

import ctypes
import hashlib
import math
import os
import re
import subprocess
from collections import Counter
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from tests.execute.cuda.double.arrays import ndarray
from tests.execute.cuda.double.device import (
    DEVICE_BIT,
    CUDARuntimeError,
    calls,
    enqueue,
    get_current_stream,
    new_handle,
    region_at,
    slow_calls,
)

_PRELUDE = Path(__file__).with_name("host.h").read_text()
_KERNEL = re.compile(r'extern "C" __global__ void\s+(?:__launch_bounds__\((\d+)\)\s+)?(\w+)')
_DYNAMIC = re.compile(r"extern __shared__ ([\w ]+) (\w+)\[\];")
_FAULTS = {1: "its threads wait for each other for ever", 2: "a lane is not in its own mask"}
_DEFAULT_SHARED, _MAX_SHARED = 48 * 1024, 163 * 1024  # As on sm_80.

launches, compilations = Counter(), Counter()


class CompileException(Exception):
    pass


class CUDADriverError(RuntimeError):
    status = 1


def kernels_in(code):
    """Each kernel's name, and the largest block that it allows."""
    return {name: int(bound or 1024) for bound, name in _KERNEL.findall(code)}


@cache
def _library(code, options, names):
    body = _DYNAMIC.sub(r"\1* \2 = (\1*)host::dynamic_shared;", code)
    kinds = ("KERNEL", "PROBE") if "dse_sized" in code else ("KERNEL",)
    exports = "".join(f"EXPORT_{k}({i}, {name})\n" for i, name in enumerate(names) for k in kinds)
    text = f'{_PRELUDE}#line 1 "kernel.cu"\n{body}\n#line 1 "__nv_name_map"\n{exports}'
    macros = [option for option in options if option.startswith("-D")]
    # The host's own standard headers must come before those that stand in for them.
    macros += [f"-idirafter{option[2:]}" for option in options if option.startswith("-I")]
    digest = hashlib.sha256(repr((text, macros)).encode()).hexdigest()[:16]
    path = Path(os.environ["DSE_CACHE"], f"kernels-{digest}.so")
    if not path.exists():
        scratch = path.with_suffix(f".{os.getpid()}")
        # Fortified builds take a jump between stacks for an attack, and -Bsymbolic keeps a
        # kernel from being replaced by a C library function of the same name.
        flags = ["-std=c++17", "-O1", "-U_FORTIFY_SOURCE", "-shared", "-fPIC", "-Wl,-Bsymbolic"]
        command = ["g++", *flags, *macros, "-x", "c++", "-", "-o", scratch]
        built = subprocess.run(command, input=text, capture_output=True, text=True)
        if built.returncode:
            raise CompileException(built.stderr)
        scratch.replace(path)
    return ctypes.CDLL(str(path))


class RawModule:
    def __init__(self, *, code=None, options=(), name_expressions=None):
        self._code, self._options, self._names = code, options, name_expressions

    def get_function(self, name):
        assert name in self._names
        if probed := re.fullmatch(r"\w+<dse_sized<decltype\((.*)\)>::type>", name):
            kernel = RawKernel(self._code, probed[1], self._options)
            return SimpleNamespace(
                name=f"_Z{kernel._export('probe', ctypes.c_char_p)().decode()}vv"
            )
        kernel = RawKernel(self._code, name, self._options)
        kernel.compile()
        return kernel


class RawKernel:
    def __init__(self, code, name, options=()):
        if not isinstance(options, tuple):
            raise TypeError("Argument 'options' has incorrect type (expected tuple)")
        self._code, self._name, self._options = code, name, options
        self._launch, self._handle = None, new_handle(self)
        self._shared = _DEFAULT_SHARED

    def compile(self, log_stream=None):
        slow_calls["compilation"] += 1
        compilations[self._name, self._options] += 1
        described = ctypes.create_string_buffer(1024)
        count = self._export("describe")(described)
        self._types = [(chr(described.raw[2 * i]), described.raw[2 * i + 1]) for i in range(count)]
        self._largest_block = kernels_in(self._code).get(self._name, 1024)
        self._launch = self._export("launch")

    def _export(self, what, result=ctypes.c_int):
        # A file's plain kernels share a library, since g++ is slow.
        plain = tuple(kernels_in(self._code))
        names = plain if self._name in plain else (self._name,)
        function = _library(self._code, self._options, names)[f"{what}_{names.index(self._name)}"]
        function.restype = result
        return function

    @property
    def max_threads_per_block(self):
        if self._launch is None:
            self.compile()
        return self._largest_block

    @property
    def max_dynamic_shared_size_bytes(self):
        return self._shared

    @max_dynamic_shared_size_bytes.setter
    def max_dynamic_shared_size_bytes(self, size):
        if size > _MAX_SHARED:
            raise CUDADriverError("CUDA_ERROR_INVALID_VALUE: invalid argument")
        self._shared = size

    @property
    def kernel(self):
        return SimpleNamespace(ptr=self._handle)

    def __call__(self, grid, block, args, *, shared_mem=0, stream=None):
        if self._launch is None:
            self.compile()
        if len(args) != len(self._types):
            raise TypeError(f"{self._name} takes {len(self._types)} arguments, not {len(args)}")
        cells = [self._cell(given, *kind) for given, kind in zip(args, self._types, strict=True)]
        self._start(grid, block, cells, shared_mem, stream or get_current_stream())

    def _from_the_driver(self, grid, block, parameters, shared_mem, stream):
        """As cuLaunchKernel does, it reads as many bytes as the compiler expects."""
        listed = ctypes.cast(parameters, ctypes.POINTER(ctypes.c_void_p))
        sizes = [8 if kind.isupper() else size for kind, size in self._types]
        cells = [ctypes.string_at(listed[i], size) for i, size in enumerate(sizes)]
        self._start(grid, block, cells, shared_mem, stream)

    def _start(self, grid, block, cells, shared_mem, stream):
        grid, block = ((*each, 1, 1)[:3] for each in (grid, block))
        fits = 1 <= math.prod(block) <= self.max_threads_per_block and block[2] <= 64
        fits &= min(grid) >= 1 and grid[0] < 2**31 and max(grid[1:]) < 2**16
        if cluster := re.search(rf"__cluster_dims__\((\d+)\) {self._name}\(", self._code):
            fits &= grid[0] % int(cluster[1]) == 0
        if not fits or not 0 <= shared_mem <= self._shared:
            raise CUDADriverError("CUDA_ERROR_INVALID_VALUE: invalid argument")
        calls.append(("launch", stream.ptr, self._name, grid, block, shared_mem, *cells))
        sizes = (ctypes.c_uint * 6)(*grid, *block)
        regions = []
        for place, (kind, _) in enumerate(self._types):
            if kind.isupper() and (address := int.from_bytes(cells[place], "little")):
                regions.append(region_at(address, 0)[0])
                cells[place] = (address - DEVICE_BIT).to_bytes(8, "little")
        addresses = (ctypes.c_char_p * len(cells))(*cells)

        def run(owners=cells):
            if fault := self._launch(sizes, shared_mem, addresses):
                raise CUDARuntimeError(f"{self._name} cannot run: {_FAULTS[fault]}")
            for region in regions:
                region.check_guards()
            launches[self._name] += 1

        # Kernels sized to fill a GPU would take minutes here. Their launches are still checked.
        if self._name not in os.environ.get("DOUBLE_IDLE_KERNELS", "").split():
            enqueue(run, stream)

    def _cell(self, given, kind, size):
        """The bytes that CuPy would pass, which must be what the compiler expects."""
        if isinstance(given, np.uintp) and not given and kind.isupper():
            return bytes(8)
        # As in CuPy, a Python int is 64 bits wide and a float is a double.
        value = given._touch() if isinstance(given, ndarray) else np.array(given)
        right = (value.dtype.kind, value.itemsize) == (kind.lower(), size)
        if kind in "Vv":
            right = kind == "V" or value.nbytes == size
        if not right or kind.isupper() != isinstance(given, ndarray):
            raise TypeError(f"{self._name} expects {kind}{size}, but is given {given!r}")
        return (np.uintp(given.data.ptr) if kind.isupper() else value).tobytes()

"""RawKernel on kernels built for the host. It refuses whatever would be garbage on a GPU."""

import ctypes
import hashlib
import math
import os
import re
import shutil
import subprocess
from collections import Counter
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from subprocess import PIPE
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np

from dse.execute.cuda_source import cache as disk_cache
from dse.execute.cuda_source.kernel import Compiler
from dse.execute.cuda_source.nvcc import Nvcc
from dse.execute.cuda_source.nvrtc import Nvrtc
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
_sources = {}


class CUDADriverError(RuntimeError):
    status = 1


def kernels_in(code):
    """Each kernel's name, and the largest block that it allows."""
    return {name: int(bound or 1024) for bound, name in _KERNEL.findall(code)}


@cache
def _library(code, options, kernels, variables=(), headers=()):
    body = _DYNAMIC.sub(r"\1* \2 = (\1*)host::dynamic_shared;", code)
    exports = [f"EXPORT_KERNEL({i}, {name})" for i, name in enumerate(kernels)]
    exports += [f"EXPORT_VARIABLE({i}, {name})" for i, name in enumerate(variables)]
    text = "\n".join([_PRELUDE, '#line 1 "kernel.cu"', body, *exports])
    macros = [option for option in options if option.startswith(("-D", "-I"))]
    digest = hashlib.sha256(repr((text, macros, headers)).encode()).hexdigest()[:16]
    path = Path(os.environ["DSE_CACHE"], f"kernels-{digest}.so")
    if not path.exists():
        # Fortified builds take a jump between stacks for an attack, and -Bsymbolic keeps a
        # kernel from being replaced by a C library function of the same name.
        flags = ["-std=c++17", "-O1", "-U_FORTIFY_SOURCE", "-shared", "-fPIC", "-Wl,-Bsymbolic"]
        with TemporaryDirectory(dir=path.parent) as folder:
            for name, header in headers:
                Path(folder, name).write_text(header)
            # The host's own standard headers must come before those that stand in for them.
            command = ["g++", *flags, *macros, "-idirafter", folder, "-x", "c++", "-"]
            scratch = Path(folder, "built.so")
            built = subprocess.run([*command, "-o", scratch], input=text.encode(), stderr=PIPE)
            assert not built.returncode, built.stderr.decode()
            scratch.replace(path)
    return path


def watch_the_compilers():
    """A binary for a GPU cannot run here, so the double builds again what the real compiler took.

    Only NVRTC is given text with no host code, so nvcc is used only where there is no NVRTC.
    """

    built = {}

    def remember(compiled, unit, text, headers):
        compilations.update((name, unit.text) for name in compiled.symbols)
        options = *unit.options, *(f"-I{each}" for each in unit.folders)
        # One binary may be compiled twice, for different names.
        earlier = _sources.get(compiled.image, [compiled])[0]
        both = compiled._replace(symbols=earlier.symbols | compiled.symbols)
        _sources[compiled.image] = both, text, options, tuple(headers.items())
        return compiled

    def by_nvrtc(self, unit, names, architecture, text, headers, real=Nvrtc.compile_texts):
        # For its cache, NVRTC would call parts of the driver that the double lacks.
        alone = unit._replace(options=(*unit.options, "--no-cache"))
        key = repr((alone, names, architecture, text, headers))
        if key not in built:  # Tests make one backend after another.
            built[key] = real(self, alone, names, architecture, text, headers)
        return remember(built[key], unit, text, headers)

    def by_nvcc(self, unit, names, architecture, real=Nvcc.compile):
        return remember(real(self, unit, names, architecture), unit, unit.text, {})

    Nvrtc.compile_texts, Nvcc.compile = by_nvrtc, by_nvcc
    Compiler.tools = cached_property(lambda self, real=Compiler.tools.func: real(self)[-1:])
    Compiler.tools.__set_name__(Compiler, "tools")
    disk_cache.load = lambda key: None


class RawModule:
    def __init__(self, code=None, *, path=None):
        assert code is None, "CuPy would flush denormals to zero"
        compiled, self._code, options, headers = _sources[Path(path).read_bytes()]
        self._names = {symbol: name for name, symbol in compiled.symbols.items()}
        kernels = [n for symbol, n in self._names.items() if f".entry {symbol}(" in compiled.ptx]
        self._variables = tuple(name for name in compiled.symbols if name not in kernels)
        self._kernels = _with_its_like(self._code, kernels)
        built = _library(self._code, options, self._kernels, self._variables, headers)
        if self._variables:  # Each module has its own.
            built = shutil.copy(built, Path(path).with_suffix(".so"))
        self._library = ctypes.CDLL(str(built))

    def get_function(self, name):
        kernel = RawKernel(self._code, self._names[name])
        kernel._load(self._library, self._kernels)
        return kernel

    def get_global(self, name):
        place = self._variables.index(self._names[name])
        start = ctypes.c_void_p.in_dll(self._library, f"variable_{place}").value
        room = ctypes.c_size_t.in_dll(self._library, f"size_{place}").value

        def copy_from_host(mem, size):
            assert size <= room, "cudaErrorInvalidValue"
            ctypes.memmove(start, mem, size)

        return SimpleNamespace(copy_from_host=copy_from_host)


def _with_its_like(code, kernels):
    """A file's plain kernels share a library, since g++ is slow."""
    plain = tuple(kernels_in(code))
    return plain if set(kernels) <= set(plain) else tuple(kernels)


class RawKernel:
    def __init__(self, code, name, options=()):
        if not isinstance(options, tuple):
            raise TypeError("Argument 'options' has incorrect type (expected tuple)")
        self._code, self._name, self._options = code, name, options
        self._launch, self._handle = None, new_handle(self)
        self._shared = _DEFAULT_SHARED

    def compile(self, log_stream=None):
        kernels = _with_its_like(self._code, [self._name])
        self._load(ctypes.CDLL(str(_library(self._code, self._options, kernels))), kernels)

    def _load(self, library, kernels):
        slow_calls["compilation"] += 1
        place, described = kernels.index(self._name), ctypes.create_string_buffer(1024)
        count = library[f"describe_{place}"](described)
        self._types = [(chr(described.raw[2 * i]), described.raw[2 * i + 1]) for i in range(count)]
        self._largest_block = kernels_in(self._code).get(self._name, 1024)
        self._launch = library[f"launch_{place}"]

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
            elif kind == "v" and len(cells[place]) % 8 == 0:  # A struct may hold pointers.
                words = np.frombuffer(cells[place], np.uint64).copy()
                for at in np.flatnonzero(words >> np.uint64(48) == DEVICE_BIT >> 48):
                    with suppress(CUDARuntimeError):  # Or a number such as 2.0, with that bit.
                        regions.append(region_at(int(words[at]), 0)[0])
                        words[at] -= np.uint64(DEVICE_BIT)
                cells[place] = words.tobytes()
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
        if isinstance(given, np.uintp) and kind.isupper():
            return given.tobytes()
        # As in CuPy, a Python int is 64 bits wide and a float is a double.
        value = given._touch() if isinstance(given, ndarray) else np.array(given)
        right = (value.dtype.kind, value.itemsize) == (kind.lower(), size)
        if kind in "Vv":
            right = kind == "V" or value.nbytes == size
        if not right or kind.isupper() != isinstance(given, ndarray):
            raise TypeError(f"{self._name} expects {kind}{size}, but is given {given!r}")
        return (np.uintp(given.data.ptr) if kind.isupper() else value).tobytes()

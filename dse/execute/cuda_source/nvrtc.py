"""Compile with NVRTC, which comes with CuPy, but has no standard headers and takes no host code.

CuPy's own compiling is not used, since it flushes denormals to zero whatever the options say.
"""

import ctypes
import re
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from dse.errors import ProgramError
from dse.execute.cuda_source.unit import Compiled, CompileError, Unit, line_mark, probes
from dse.program.foreign.declaration import type_flags
from dse.program.foreign.frontend.process import Source, ask, source_of
from dse.program.foreign.includes import INCLUDE, find_header, included
from dse.program.foreign.library import path_of

_CUPYS_HEADERS = ("cupy/_cccl/cub", "cupy/_cccl/thrust", "cupy/_cccl/libcudacxx", "")
_STANDARD = re.compile(
    r"c?(assert|float|inttypes|limits|math|stdbool|stddef|stdint|stdio|stdlib|string|time)\.h"
    r"|(?!nvfunctional)[a-z_]+"
)
_IN_LIBCUDACXX = ("array", "complex", "limits", "tuple", "type_traits", "utility")
_HOST_LIBRARY = re.compile(
    r"(cuda(_profiler_api)?|cu(blas|fft|solver|sparse)\w*|curand|mpi|nccl|nvToolsExt|omp)\.h"
    r"|(ctype|errno|getopt|pthread|stdarg|unistd)\.h|(sys|nvtx3)/.*|thrust/\w+_vector\.h"
)


class Nvrtc:
    name = "NVRTC"

    def __init__(self) -> None:
        """Raises OSError if it is not installed."""
        self._library, toolkit = _find()
        cupy = find_spec("cupy")
        own = Path(cupy.origin).with_name("_core") / "include" if cupy and cupy.origin else None
        self._folders = [*(own / each for each in _CUPYS_HEADERS if own), *filter(None, [toolkit])]
        major, minor, count = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
        self._library.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
        self._library.nvrtcGetNumSupportedArchs(ctypes.byref(count))
        self._library.nvrtcGetSupportedArchs(known := (ctypes.c_int * count.value)())
        self._newest = max(known)
        self.identity = major.value, minor.value, self._folders

    def compile(self, unit: Unit, names: Sequence[str], architecture: int) -> Compiled:
        main = unit.file.resolve()
        texts = {**included(unit.file, unit.text, unit.options), main: unit.text}
        try:
            return self.compile_texts(unit, names, architecture, *_given(unit, texts))
        except CompileError as error:
            try:
                wanted = " ".join([*names, *unit.options])
                own = _own(unit, texts)
                texts |= ask("host_code:without_host_code", for_libclang(unit), wanted, own)
            except ProgramError as obstacle:
                raise CompileError(f"{error}\nHost code stayed in. {obstacle}") from None
        return self.compile_texts(unit, names, architecture, *_given(unit, texts))

    def compile_texts(
        self,
        unit: Unit,
        names: Sequence[str],
        architecture: int,
        text: str,
        headers: dict[str, str],
    ) -> Compiled:
        nvrtc, program = self._library, ctypes.c_void_p()
        # For a GPU that is newer than NVRTC, the driver finishes the work.
        is_known = architecture <= self._newest
        target = f"sm_{architecture}" if is_known else f"compute_{self._newest}"
        options = [*unit.options, "--device-as-default-execution-space", f"-arch={target}"]
        options += [f"-I{each}" for each in (*unit.folders, *self._folders)]
        code = (text + probes(names) + unit.claims).encode()
        contents = _strings(list(headers.values()))
        nvrtc.nvrtcCreateProgram(
            ctypes.byref(program), code, None, len(headers), contents, _strings(list(headers))
        )
        try:
            for name in names:
                nvrtc.nvrtcAddNameExpression(program, f"&{name}".encode())
            if nvrtc.nvrtcCompileProgram(program, len(options), _strings(options)):
                raise CompileError(self._get(program, "ProgramLog").decode(errors="replace"))
            symbols, symbol = {}, ctypes.c_char_p()
            for name in names:
                nvrtc.nvrtcGetLoweredName(program, f"&{name}".encode(), ctypes.byref(symbol))
                symbols[name] = (symbol.value or b"").decode()
            ptx = self._get(program, "PTX").rstrip(b"\0")
            image = self._get(program, "CUBIN") if is_known else ptx
        finally:
            nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
        return Compiled(self.name, image, ptx.decode(errors="replace"), symbols)

    def _get(self, program: ctypes.c_void_p, what: str) -> bytes:
        size = ctypes.c_size_t()
        self._library[f"nvrtcGet{what}Size"](program, ctypes.byref(size))
        self._library[f"nvrtcGet{what}"](program, found := ctypes.create_string_buffer(size.value))
        return found.raw


def for_libclang(unit: Unit, macros: Sequence[str] = ()) -> Source:
    folders = (f"-I{each}" for each in unit.folders)
    flags = *macros, *type_flags(unit.options, [Path.cwd()]), *folders
    return source_of(unit.file, unit.text, flags)._replace(language="cuda")


def _own(unit: Unit, texts: dict[Path, str]) -> list[Path]:
    """The file and what it includes in quotes. Headers in angle brackets are a library's."""
    own = [unit.file.resolve()]
    for file in own:
        quoted = (name for mark, name in INCLUDE.findall(texts[file]) if mark == '"')
        found = dict.fromkeys(find_header(name, file, unit.folders) for name in quoted)
        own += [each for each in found if each and each in texts and each not in own]
    return own


def _given(unit: Unit, texts: dict[Path, str]) -> tuple[str, dict[str, str]]:
    """The source, and the headers that NVRTC is to take from memory, by name."""
    main, *others = _own(unit, texts)
    copies = {file: f"dse-{place}.h" for place, file in enumerate(others)}

    def redirected(file: Path) -> str:
        def include(found: re.Match[str]) -> str:
            header = find_header(found[2], file, unit.folders)
            if header in copies:
                return f'#include "{copies[header]}"'
            return "" if _HOST_LIBRARY.fullmatch(found[2]) else found[0]

        return INCLUDE.sub(include, texts[file])

    headers = {copies[file]: line_mark(str(file), 1) + redirected(file) for file in others}
    for _, name in INCLUDE.findall("\n".join(texts.values())):
        if _STANDARD.fullmatch(name) and not find_header(name, main, unit.folders):
            headers[name] = _stand_in(name)
    return redirected(main), headers


def _stand_in(name: str) -> str:
    text = Path(__file__).with_name("standard.h").read_text()
    if name in _IN_LIBCUDACXX:
        text += f"#include <cuda/std/{name}>\nnamespace std {{ using namespace cuda::std; }}\n"
    return text


def _strings(texts: Sequence[str]) -> object:
    return (ctypes.c_char_p * len(texts))(*(each.encode() for each in texts))


def _find() -> tuple[ctypes.CDLL, str | None]:
    """The library and the toolkit's headers, found as CuPy finds them if it is installed."""
    with suppress(ImportError, RuntimeError):
        from cuda import pathfinder

        path = pathfinder.load_nvidia_dynamic_lib("nvrtc").abs_path
        return ctypes.CDLL(path), pathfinder.find_nvidia_header_directory("cudart")
    library = ctypes.CDLL("libnvrtc.so")
    return library, str(path_of(library).resolve().parent.with_name("include"))

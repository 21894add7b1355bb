"""What NVRTC is given for a source, and what the user is told of its errors."""

import re
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from dse.core.digest import digest
from dse.errors import ProgramError
from dse.execute.cuda_source.host_code import device_code
from dse.program.foreign.includes import INCLUDE, find_header, folders_of, included
from dse.program.kernels import CudaSource

_PROBE = """
template <class T, int bytes, bool is_enum> struct dse_parameter {};
template <class Function> struct dse_sized;
template <class... T> struct dse_sized<void(T...)> {
  typedef void type(dse_parameter<T, sizeof(T), __is_enum(T)>...);
};
template <class Function> __global__ void dse_signature() {}
"""
_STANDARD = re.compile(
    r"c?(assert|float|inttypes|limits|math|stdbool|stddef|stdint|stdio|stdlib|string|time)\.h"
    r"|(?!nvfunctional)[a-z_]+"
)
_IN_LIBCUDACXX = ("array", "complex", "limits", "tuple", "type_traits", "utility")
_HOST_LIBRARY = re.compile(
    r"(cuda(_profiler_api)?|cu(blas|fft|solver|sparse)\w*|curand|mpi|nccl|nvToolsExt|omp)\.h"
    r"|(ctype|errno|getopt|pthread|stdarg|unistd)\.h|(sys|nvtx3)/.*|thrust/\w+_vector\.h"
)
_NOISE = re.compile(
    r"^(__nv_name_map|.*: warning|Remark:|\d+ .*errors? detected|Compilation term).*\n?(  .*\n)*",
    re.MULTILINE,
)


class Unit(NamedTuple):
    text: str
    options: tuple[str, ...]


def unit_of(source: CudaSource) -> Unit:
    """Of a variant, which has no parameters left."""
    code, folders = str(source.code), folders_of(source.file, source.options)
    headers = included(source.file, code, source.options)
    # CuPy keeps binaries by their source and options, so an edit must change this name.
    scratch = Path(_scratch().name, digest([code, *headers.values()]))
    if headers:
        scratch.mkdir(exist_ok=True)
    texts = {**headers, source.file: code}
    # Headers in angle brackets are a library's, and are left as they are.
    own = [source.file]
    for file in own:
        quoted = (name for mark, name in INCLUDE.findall(texts[file]) if mark == '"')
        found = dict.fromkeys(find_header(name, file, folders) for name in quoted)
        own += [each for each in found if each and each not in own]
    for _, name in INCLUDE.findall("\n".join(texts.values())):
        if _STANDARD.fullmatch(name) and not find_header(name, source.file, folders):
            _write(scratch / name, _stand_in(name))
    kept = device_code([texts[each] for each in own], " ".join([source.function, *source.options]))
    copies = {file: scratch / f"{digest(kept)}-{place}.h" for place, file in enumerate(own)}

    def redirected(file: Path, include: re.Match[str]) -> str:
        if (header := find_header(include[2], file, folders)) in copies:
            return f'#include "{copies[header]}"'
        return "" if _HOST_LIBRARY.fullmatch(include[2]) else include[0]

    text, *others = (
        _at(*_origin(source) if file == source.file else (str(file), 1))
        + INCLUDE.sub(partial(redirected, file), each)
        for file, each in zip(own, kept, strict=True)
    )
    for file, other in zip(own[1:], others, strict=True):
        _write(copies[file], other)
    searched = filter(Path.is_dir, (*folders, scratch) if INCLUDE.search(code) else ())
    return Unit(f"{text}\n{_PROBE}", (*source.options, *(f"-I{each}" for each in searched)))


def names_of(source: CudaSource) -> tuple[str, str]:
    """The kernel, and one whose mangled name tells the types of the first's parameters."""
    return source.function, f"dse_signature<dse_sized<decltype({source.function})>::type>"


def compile_error(source: CudaSource, log: str) -> ProgramError:
    if re.match(r"__nv_name_map", next(iter(re.findall(r".*\berror\b.*", log)), "")):
        return ProgramError(
            f"The source has no single __global__ function named {source.function!r}. A template "
            f"needs its arguments, and a function in a namespace needs its full name."
        )
    macros = " ".join(each for each in source.options if each.startswith("-D"))
    return ProgramError(
        f"The source of {source.function} does not compile{macros and ' with '}{macros}:\n"
        + re.sub(r"\n\n+", "\n", _NOISE.sub("", log).strip("\0\n"))
    )


def _origin(source: CudaSource) -> tuple[str, int]:
    """Text that the user's Python gave may stand in it, or in a .cu file that it read."""
    code = str(source.code)
    for path in (source.file, *sorted(source.file.parent.glob("*.cu"))):
        text = path.read_text("utf-8-sig", errors="replace") if path.is_file() else ""
        if (start := text.find(code)) >= 0:
            return str(path), text.count("\n", 0, start) + 1
    return f"the text given in {source.file.name}", 1


def _at(file: str, line: int) -> str:
    quoted = re.sub(r'["\\]', r"\\\g<0>", file)
    return f'#line {line} "{quoted}"\n'


def _stand_in(name: str) -> str:
    text = Path(__file__).with_name("standard.h").read_text()
    if name in _IN_LIBCUDACXX:
        text += f"#include <cuda/std/{name}>\nnamespace std {{ using namespace cuda::std; }}\n"
    return text


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, "utf-8")


@cache
def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="dse-include-")

"""What NVRTC is given for a source, and what the user is told of its errors."""

import re
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from dse.errors import ProgramError
from dse.execute.cuda_source.host_code import without_host_functions
from dse.program.agreement import digest
from dse.program.includes import included
from dse.program.kernels import CudaSource

_PROBE = "\ntemplate <class Function> __global__ void dse_signature() {}\n"
_STANDARD = re.compile(
    r"c?(assert|float|inttypes|limits|math|stdbool|stddef|stdint|stdio|stdlib|string|time)(\.h)?"
    r"|algorithm|chrono|fstream|iomanip|iostream|memory|random|sstream|stdexcept|vector"
    r"|(cuda|mpi|omp|unistd)\.h"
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
    code, headers, (file, line) = str(source.code), included(source), _origin(source)
    options = list(source.options)
    if headers:
        # CuPy keeps binaries by their source and options, and would miss an edited header.
        options += [f"-I{source.file.parent}", f"-DDSE_HEADERS={digest(headers.values())}"]
    for name in headers:
        if isinstance(name, str) and _STANDARD.fullmatch(name):
            folder = Path(_standard_headers().name)
            (folder / name).write_text(Path(__file__).with_name("standard.h").read_text())
            options.append(f"-I{folder}")
    if source.file.suffix != ".py":
        code = without_host_functions(code, source.function)
    quoted = re.sub(r'["\\]', r"\\\g<0>", file)
    return Unit(f'#line {line} "{quoted}"\n{code}\n{_PROBE}', tuple(dict.fromkeys(options)))


def names_of(source: CudaSource) -> tuple[str, str]:
    """The kernel, and one whose mangled name tells the types of the first's parameters."""
    return source.function, f"dse_signature<decltype({source.function})>"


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


@cache
def _standard_headers() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="dse-include-")

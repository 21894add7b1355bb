"""What a compiler is given for a source, and what it gives back."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from dse.program.foreign.includes import INCLUDE, folders_of
from dse.program.kernels import CudaSource
from dse.program.user_code import text_of

# Errors in the lines that ask for a name are put in this file, at the name's place from 1.
PROBES = "dse_probes"
# The mangled name of a probe tells types as the compiler saw them, through templates and macros.
_PROBE_TYPES = """
template <class T, int bytes, bool is_enum> struct dse_parameter {};
template <class T> struct dse_sized { typedef void type(dse_parameter<T, sizeof(T), false>); };
template <class... T> struct dse_sized<void(T...)> {
  typedef void type(dse_parameter<T, sizeof(T), __is_enum(T)>...);
};
template <int place, long value> __global__ void dse_macro() {}
"""
# The compiler and its headers set these, and a struct may hang on them, so libclang is told.
_MACROS = (
    "__CUDA_ARCH__",
    "__NVCC__",
    "__CUDACC_RTC__",
    "__CUDACC_DEBUG__",
    "__CUDACC_VER_MAJOR__",
    "__CUDACC_VER_MINOR__",
    "CUDA_VERSION",
    "CUDART_VERSION",
    "CUB_VERSION",
    "THRUST_VERSION",
)
# One source is one module, so there is nothing to link it with.
_RELOCATABLE = re.compile(r"-rdc=true|--relocatable-device-code=true|-dc|--device-c")


class Unit(NamedTuple):
    file: Path
    text: str
    options: tuple[str, ...]
    folders: tuple[Path, ...]  # Where headers are looked for.
    claims: str = ""  # Follows the text, and compiles only if it is true.


class Compiled(NamedTuple):
    compiler: str
    image: bytes  # What the driver loads.
    ptx: str
    symbols: dict[str, str]  # Of each kernel and variable that was asked for, in the probes' order.
    read: tuple[str, ...] = ()  # The files that the compiler opened, if it tells.


class CompileError(Exception):
    """Its text is the compiler's log."""


def unit_of(source: CudaSource) -> Unit:
    """`source` must be a variant, which has no parameters left."""

    def beside_the_file(include: re.Match[str]) -> str:
        header = source.file.parent / include[2]
        return f'#include "{header}"' if include[1] == '"' and header.is_file() else include[0]

    # As -D options, nvcc would split them at commas and hand them to a shell.
    macros = "".join(f"#define {name} {value}\n" for name, value in source.macros.items())
    text = macros + line_mark(*_origin(source)) + INCLUDE.sub(beside_the_file, str(source.code))
    options = tuple(each for each in source.options if not _RELOCATABLE.fullmatch(each))
    folders = dict.fromkeys(filter(Path.is_dir, folders_of(source.file, options)))
    return Unit(source.file, text, options, tuple(folders))


def probes(names: Sequence[str], body: str = "") -> str:
    """A kernel for each name, whose own name tells the types. `body` has {} for the name."""
    lines = (
        f"template <class> __global__ void dse_probe_{place}() {{ {body.format(name)} }} "
        f"template __global__ void dse_probe_{place}<dse_sized<decltype({name})>::type>();\n"
        for place, name in enumerate(names)
    )
    macros = "".join(
        f"#ifdef {name}\ntemplate __global__ void dse_macro<{place}, {name} + 0>();\n#endif\n"
        for place, name in enumerate(_MACROS)
    )
    return f"\n{_PROBE_TYPES}{macros}{line_mark(PROBES, 1)}{''.join(lines)}"


def compilers_macros(compiled: Compiled) -> list[str]:
    """Those that its probes found to be set, as -D flags."""
    found = re.findall(r"\.entry _Z9dse_macroILi(\d+)ELl(\d+)E", compiled.ptx)
    return [f"-D{_MACROS[int(place)]}={value}" for place, value in found]


def line_mark(file: str, line: int) -> str:
    quoted = re.sub(r'["\\]', r"\\\g<0>", file)
    return f'#line {line} "{quoted}"\n'


def _origin(source: CudaSource) -> tuple[str, int]:
    """Text that the user's Python gave may stand in it, or in a .cu file that it read."""
    code = str(source.code)
    for path in (source.file, *sorted(source.file.parent.glob("*.cu"))):
        text = text_of(path) if path.is_file() else ""
        if (start := text.find(code)) >= 0:
            return str(path), text.count("\n", 0, start) + 1
    return f"the text given in {source.file.name}", 1

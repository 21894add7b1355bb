"""Definitions for the names that a source uses but does not define.

A name gets one only once libclang has missed it, so the real definition always wins.
"""

import re
from collections.abc import Iterable, Sequence, Set

from dse.program.foreign.frontend.tokens import Token

FOR_CUDA = """
#define __CUDACC__ 1
#ifndef __CUDA_ARCH__
#define __CUDA_ARCH__ 900
#endif
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __constant__ __attribute__((constant))
#define __shared__ __attribute__((shared))
#define __managed__ __device__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)
#define __cluster_dims__(...)
#define __maxnreg__(...)
"""
_ALIASES = {
    "struct CUstream_st*": "cudaStream_t CUstream",
    "struct CUevent_st*": "cudaEvent_t CUevent",
    "struct { unsigned x, y, z; }": "dim3",
    "struct __attribute__((aligned(8))) { float x, y; }": "cuComplex cuFloatComplex cufftComplex",
    "struct __attribute__((aligned(16))) { double x, y; }": "cuDoubleComplex cufftDoubleComplex",
    "struct { unsigned short bits; }": "half __half",
    "_Bool": "bool",
    "int": "MPI_Fint",
    "unsigned": "uint cudaError_t",
    "long": "ptrdiff_t ssize_t intptr_t intmax_t off_t MPI_Aint",
    "unsigned long": "size_t uintptr_t uintmax_t ulong",
    **{f"__INT{bits}_TYPE__": f"int{bits}_t" for bits in (8, 16, 32, 64)},
    **{f"__UINT{bits}_TYPE__": f"uint{bits}_t" for bits in (8, 16, 32, 64)},
}
_TYPES = {name: meaning for meaning, names in _ALIASES.items() for name in names.split()}
_VECTOR = re.compile(r"(u?)(char|short|int|long|longlong|float|double)([1-4])")
_ITEMS = {"char": "signed char", "longlong": "long long"}
_TEMPLATES = {
    "complex": "template <class T> struct alignas({} * sizeof(T)) complex {{ T real, imag; }};",
    "array": "template <class T, unsigned long n> struct array {{ T _M_elems[n]; }};",
}
_MISSING_TYPE = re.compile(r"(unknown type name|use of undeclared identifier) '(\w+)'")
_MISSING_MEMBER = re.compile(
    r"no (type|template|member) named '(\w+)'(?: in namespace '([\w:]+)')?"
)
_MACRO = re.compile(r"_*[A-Z][A-Z0-9_]+|_[A-Z]\w*_|__(host|device|global|forceinline)__")
_NUMBERS = {"char", "short", "int", "long", "signed", "unsigned", "float", "double", "void", "bool"}


def for_types(errors: Iterable[str], scopes: Set[str]) -> dict[str, str]:
    """A definition for each missing type. Only CUDA's and the standard's get a layout.

    `scopes` are the names that stand before a `::`.
    """
    found = {}
    for error in errors:
        if missing := _MISSING_TYPE.match(error):
            name = missing[2]
            if "type" in missing[1] or name in _TYPES or _VECTOR.fullmatch(name):
                found[name] = f"typedef {_meaning(name)} {name};"
            elif name in scopes:
                found[name] = f"namespace {name} {{}}"
        elif missing := _MISSING_MEMBER.match(error):
            what, name, scope = missing.groups()
            if what == "member" and name not in _TEMPLATES and name not in _TYPES:
                continue
            line = f"typedef {_meaning(name)} {name};"
            if what != "type" and name not in _TYPES:
                line = _TEMPLATES.get(name, f"template <class...> struct {name};")
                line = line.format(1 if scope == "std" else 2)  # CUDA's complex is aligned further.
            found[f"{scope}::{name}"] = f"namespace {scope} {{ {line} }}" if scope else line
    return found


def for_macros(tokens: Sequence[Token], lines: Set[int], known: Set[str]) -> dict[str, str]:
    """A #define for each name such as the MY_API of `MY_API int f()`, near a line in error."""
    code = [each for each in tokens if each.directive is None]
    code = [each for each in code if each.text not in ("const", "volatile")]
    words = [";", *(each.text for each in code), ";", ";"]
    found = {}
    for place, token in enumerate(code, 1):
        name = token.text
        if name in known or lines.isdisjoint(range(token.line - 1, token.line + 2)):
            continue
        if _MACRO.fullmatch(name) and (meaning := _as_macro(words, place)) is not None:
            found[name] = f"#define {name}{meaning}"
            words[place] = words[place - 1]
    return found


def _as_macro(words: Sequence[str], place: int) -> str | None:
    """What follows the name in its #define, or None if it may be a type or a variable."""
    before, after, then = words[place - 1], words[place + 1], words[place + 2]
    if after == "(":
        if before == ")":  # f() NONNULL(1)
            return "(...)"
        end = _closing(words, place + 1)
        if before.isidentifier() or before in "*&" or not words[end + 1].isidentifier():
            return None
        return "(type) type" if words[end + 2] == "(" else "(...)"  # API(int) f(), OLD("") int f()
    if before in (")", "}") and after == ";":  # f() NOEXCEPT;
        return ""
    if not after.isidentifier():
        return None
    if before in _NUMBERS:  # int CALL f(), but not unsigned INDEX n
        return "" if then == "(" else None
    if before in ("struct", "class"):  # struct API Grid {
        return "" if then in ("{", ":") else None
    starts_a_type = after in _NUMBERS or then.isidentifier() or then in ("*", "&", "::", "<")
    return "" if before in ("*", "&") or starts_a_type else None


def _closing(words: Sequence[str], place: int) -> int:
    depth = 0
    for end in range(place, len(words) - 2):
        depth += {"(": 1, ")": -1}.get(words[end], 0)
        if not depth:
            return end
    return place


def _meaning(name: str) -> str:
    if not (vector := _VECTOR.fullmatch(name)):
        return _TYPES.get(name, f"struct {name}")
    item, length = _ITEMS.get(vector[2], vector[2]), int(vector[3])
    if vector[1]:
        item = f"unsigned {item.removeprefix('signed ')}"
    # As vector_types.h has it: two or four items are aligned as a whole, up to 16 bytes.
    size = f"sizeof({item}) * {1 if length % 2 else length}"
    members = ", ".join("xyzw"[:length])
    return f"struct __attribute__((aligned({size} < 16 ? {size} : 16))) {{ {item} {members}; }}"

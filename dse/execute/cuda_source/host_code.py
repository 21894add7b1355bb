"""Take launchers, `main` and the like out of a .cu file, since NVRTC compiles only device code."""

import re
from collections.abc import Iterator

_NOT_CODE = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'\\?.'|^[ \t]*(#(?:\\\n|[^\n])*)""",
    re.DOTALL | re.MULTILINE,
)
_SCOPE = re.compile(r"\s*(extern|(inline\s+)?namespace[\w\s:]*)\s*")
_FUNCTION = re.compile(r"(?!\s*(struct|class)\b)[^=(]*?(\w+)\s*\(.*\)[\w\s]*", re.DOTALL)
_FOR_THE_DEVICE = re.compile(r"__global__|__device__|\boperator\b|^\s*[A-Z_\d]+\s*\(")


def without_host_functions(code: str, kernel: str) -> str:
    """Lines keep their numbers. A function that device code calls stays, however it is marked."""
    bare = _NOT_CODE.sub(lambda found: _blank(found[0]), code)
    used = set(re.findall(r"\w+", " ".join([kernel, *_NOT_CODE.findall(code)])))
    spare = []
    for start, brace, end in _blocks(bare):
        head, words = bare[start:brace], set(re.findall(r"\w+", bare[brace:end]))
        if _FUNCTION.fullmatch(head) and not _FOR_THE_DEVICE.search(head):
            names = set(re.findall(r"(\w+)\s*\(", head))
            spare.append((names, words, brace - len(head.lstrip()), end))
        else:
            used |= words
    while called := [each for each in spare if each[0] & used]:
        used.update(*(each[1] for each in called))
        spare = [each for each in spare if each not in called]
    for _, _, start, end in spare:
        code = code[:start] + _blank(code[start:end]) + code[end:]
    return code


def _blocks(bare: str) -> Iterator[tuple[int, int, int]]:
    """The start, first brace and end of each definition that only namespaces enclose."""
    depth = start = brace = 0
    for mark in re.finditer(r"[{};]", bare):
        if mark[0] == "{" and (depth or not _SCOPE.fullmatch(bare[start : mark.start()])):
            depth, brace = depth + 1, brace if depth else mark.start()
        elif mark[0] == "}" and depth:
            depth -= 1
            if not depth:
                yield start, brace, mark.end()
        if not depth:
            start = mark.end()


def _blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)

"""Turn the text of a C or C++ header into statements of plain C, which pycparser can read."""

import re
from collections import defaultdict
from collections.abc import Iterator

# Stands where a layout depends on what is not told, so that the statement cannot be read.
_UNREADABLE = "@"
_COMMENT_OR_STRING = re.compile(r"""//[^\n]*|/\*.*?\*/|("(?:\\.|[^"\\\n])*"|'\\?.')""", re.DOTALL)
_BRACKETS = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
_DEFINE = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)(?![\w(])(.*)", re.MULTILINE)
_REWRITES = [
    (r"(?m)^[ \t]*#[ \t]*(if|el|endif).*", _UNREADABLE),
    (r"(?m)^[ \t]*#.*", ""),
    (r"\b(alignas|_Alignas|__align__)\b", _UNREADABLE),
    (
        rf"\b(__attribute__|__declspec|noexcept|throw)\s*{_BRACKETS}|\[\[.*?\]\]",
        lambda found: _UNREADABLE if re.search("packed|aligned", found[0]) else " ",
    ),
    (r'\bextern\s*"C"\s*\{?|\bnamespace\s*[\w:]*\s*\{|\b\w*::|\b__(BEGIN|END)_DECLS\b', " "),
    (r"\b(extern|static|inline|register|volatile|noexcept|__host__|(__)?restrict(__)?)\b", " "),
    (r"\bcomplex\s*<\s*(float|double)\s*>|\b(float|double)\s+complex\b", r"\1\2 _Complex"),
    (r"\b(?!template\b)(\w+)\s*<[^;(){}=]*?>+", r"\1 "),
    (r"\busing\s+(\w+)\s*=([^;]*)", r"typedef \2 \1"),
    (r"\benum\s+(?:class\s+)?(\w+)\s*:([^{;]*)\{[^}]*\}", r"typedef \2 \1"),
    (r"\benum\s+class\b", "enum"),
    (r"\bclass\b", "struct"),
    (r"\b__global__\b", f"__global__ {_UNREADABLE}"),
    (r"&", " * volatile "),  # Marks a reference, now that the word is free.
]
_MACRO = r"\b_*[A-Z][A-Z0-9_]+\b"
_KEYWORDS = re.compile(
    r"void|char|short|int|long|float|double|signed|unsigned|_Bool|_Complex"
    r"|const|volatile|struct|union|enum|typedef|sizeof"
)


def without_comments(text: str) -> str:
    return _COMMENT_OR_STRING.sub(lambda found: found[1] or " ", re.sub(r"\\\r?\n", " ", text))


def plain_macros(text: str) -> dict[str, str]:
    """Those that take no arguments, and are defined in just one way."""
    ways = defaultdict(set)
    for name, body in _DEFINE.findall(text):
        ways[name].add(body.strip())
    return {name: bodies.pop() for name, bodies in ways.items() if len(bodies) == 1}


def expanded(text: str, macros: dict[str, str]) -> str:
    def expand(found: re.Match[str]) -> str:
        if found[0] not in macros:
            return found[0]
        return expanded(macros[found[0]], {k: v for k, v in macros.items() if k != found[0]})

    return re.sub(r"\b[A-Za-z_]\w*", expand, text)


def statements(header: str) -> Iterator[str]:
    """Each top-level statement, with no semicolon, and no body if it defines a function."""
    text = without_comments(header.lstrip("\ufeff").replace("\xa0", " "))
    packed = re.search(r"#\s*pragma\s+pack", text)
    text = expanded(_DEFINE.sub("", text), plain_macros(text))
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)  # type: ignore[call-overload]
    for statement in _split(text):
        statement = " ".join(statement.split()).strip(f"{_UNREADABLE} ")
        if re.match(r"(?!typedef)[^{]*\(", statement):
            yield _bare_prototype(statement)
        elif statement and not (packed and "{" in statement):
            yield statement


def type_names(statement: str) -> set[str]:
    """The words that stand where only a type can. A C parser must be told them."""
    start = r"(?:^|[(,;{])\s*(?:(?:typedef|const)\s+)*"
    follows = r"\s*[\w*]" if "{" in statement else r"\s*[\w*,)[(]"
    found = re.findall(rf"{start}([A-Za-z_]\w*)\b(?={follows})", statement)
    return {name for name in found if not _KEYWORDS.fullmatch(name)}


def _split(text: str) -> Iterator[str]:
    depth = start = opened = 0
    for mark in re.finditer(r"[{};]", text + ";"):
        if mark[0] == "{":
            depth, opened = depth + 1, opened if depth else mark.start()
        elif mark[0] == "}" and depth:
            depth -= 1
            if not depth and text[start:opened].rstrip().endswith(")"):
                yield text[start:opened]
                start = mark.end()
        elif not depth:  # A stray brace closed an extern "C" or a namespace.
            yield text[start : mark.start()]
            start = mark.end()


def _bare_prototype(statement: str) -> str:
    """Without default values, and macros such as MY_API that are defined elsewhere."""
    head, _, rest = statement[: statement.rfind(")") + 1 or None].partition("(")
    name = re.search(r"\w*\s*$", head)
    assert name is not None
    result = re.sub(_MACRO, " ", head[: name.start()])
    if re.search(r"\b(?!(const|volatile|struct|enum)\b)\w", result):
        # A tag in capitals is no macro.
        head = re.sub(rf"(?<!struct )(?<!enum ){_MACRO}", " ", head[: name.start()]) + name[0]
    else:  # The type itself is in capitals, and is the last such word.
        head = re.sub(rf"{_MACRO}(?=.*{_MACRO})", " ", head[: name.start()]) + name[0]
    rest = re.sub(rf"=(?:[^,()]|{_BRACKETS})*", "", rest)
    return head + "(" + re.sub(rf"(?<=\*)\s*{_MACRO}(?=\s+\w)", " ", rest)

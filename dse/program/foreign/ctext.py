"""Turn the text of a C or C++ header into statements of plain C, which pycparser can read."""

import re
from collections import defaultdict
from collections.abc import Iterator

# Stands where a layout depends on what is not told, so that the statement cannot be read.
_UNREADABLE = "@"
_COMMENT_OR_STRING = re.compile(r"""//[^\n]*|/\*.*?\*/|("(?:\\.|[^"\\\n])*"|'\\?.')""", re.DOTALL)
_BRACKETS = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
_DEFINE = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)(?![\w(])(.*)", re.MULTILINE)
_ASKS_IF_DEFINED = re.compile(r"(ifdef|ifndef|if\s*!?\s*defined)[\s(]+(\w+)[\s)]*")
_REWRITES = [
    (r"(?m)^[ \t]*#[ \t]*(if|el|endif).*", _UNREADABLE),
    (r"(?m)^[ \t]*#.*", ""),
    (r"\b(alignas|_Alignas|__align__|virtual)\b|~(?=\w+\s*\(\s*\))", _UNREADABLE),
    (
        rf"\b(__attribute__|__declspec|noexcept|throw|static_assert)\s*{_BRACKETS}|\[\[.*?\]\]",
        lambda found: _UNREADABLE if re.search("packed|aligned", found[0]) else " ",
    ),
    (r"\b(public|private|protected)\s*:(?!:)", " "),
    (r'\bextern\s*"C"\s*\{?|\bnamespace\s*[\w:]*\s*\{|\b\w*::|\b__(BEGIN|END)_DECLS\b', " "),
    (r"\b(extern|inline|register|volatile|noexcept|__host__|__device__|_*restrict_*)\b", " "),
    (r"\bcomplex\s*<\s*(float|double)\s*>|\b(float|double)\s+complex\b", r"\1\2 _Complex"),
    (r"\barray\s*<([^<>,;]+),([^<>;]+)>\s*(\w+)(?=\s*[;={])", r"\1 \3[\2]"),
    (r"\b(?!template\b)(\w+)\s*<[^;(){}=]*?>+", r"\1 "),
    (r"\busing\s+(\w+)\s*=([^;]*)", r"typedef \2 \1"),
    (r"\benum\s+(class|struct)\b", "enum"),
    (r"\btypedef\s+enum\s*\w*\s*:([^{;]*)\{[^}]*\}", r"typedef \1 "),
    (r"\benum\s+(\w+)\s*:([^{;]*)(\{[^}]*\})?", r"typedef \2 \1"),
    (r"\bclass(?=\s+\w)", "struct"),
    (r"\bconstexpr\b", "const"),
    (r"\b__global__\b", f"__global__ {_UNREADABLE}"),
]
# One that is defined elsewhere, such as MY_API or _In_.
_MACRO = r"\b(?:_*[A-Z][A-Z0-9_]+|_[A-Z]\w*_|__\w+(?=\s*\())\b"
_BEFORE_A_TYPE = re.compile(rf"^({_MACRO}|[{_UNREADABLE} ])+(?=typedef\b|(struct|enum)\b[^(]*\{{)")
_NOT_DATA = re.compile(
    rf"(static|typedef|friend)\b.*|[^=]*\boperator\b.*"
    rf"|[^=({{[]*?\b(?!{_MACRO})\w+ ?{_BRACKETS}( ?(const|final|&))* ?([=:-].*)?"
)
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
    text = _decided(without_comments(header.lstrip("\ufeff").replace("\xa0", " ")))
    packed = re.search(r"#\s*pragma\s+pack", text)
    text = expanded(_DEFINE.sub("", text), plain_macros(text))
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)  # type: ignore[call-overload]
    for each in _split(text):
        statement = _BEFORE_A_TYPE.sub("", each).strip(f"{_UNREADABLE} ").removeprefix("static ")
        if re.match(r"(?!typedef)[^{=]*\(", statement):
            yield _bare_prototype(statement)
        elif statement and not (packed and "{" in statement):
            yield _only_data(statement)


def type_names(statement: str) -> set[str]:
    """The words that stand where only a type can. A C parser must be told them."""
    start = r"(?:^|[(,;{])\s*(?:(?:typedef|const)\s+)*"
    follows = r"\s*[\w*]" if "{" in statement else r"\s*[\w*,)[(]"
    found = re.findall(rf"{start}([A-Za-z_]\w*)\b(?={follows})", statement)
    return {name for name in found if not _KEYWORDS.fullmatch(name)}


def _decided(text: str) -> str:
    """Without the branches that are surely not taken. The build's own -D flags are not known."""
    defined = {"__cplusplus": True, "_WIN32": False, "_MSC_VER": False}
    branches: list[str] = []  # For each open #if: "taken", "skipped", "past" or "unknown".
    lines, kept = [line.strip() for line in text.splitlines() if line.strip()], []
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        directive = line[1:].strip() if line.startswith("#") else ""
        if directive.startswith("if"):
            branches.append(_branch(directive, following, defined))
        elif directive.startswith("el") and branches:
            after_skipped = "taken" if directive.startswith("else") else "unknown"
            turns = {"skipped": after_skipped, "unknown": "unknown"}
            branches[-1] = turns.get(branches[-1], "past")
        is_settled = re.match("if|el|endif", directive) and branches[-1:] != ["unknown"]
        if directive.startswith("endif") and branches:
            branches.pop()
        if not is_settled and {"taken", "unknown"}.issuperset(branches):
            kept.append(line)
            if "unknown" not in branches and (
                told := re.match(r"(define|undef)\s+(\w+)", directive)
            ):
                defined[told[2]] = told[1] == "define"
    return "\n".join(kept)


def _branch(directive: str, following: str, defined: dict[str, bool]) -> str:
    if not (asked := _ASKS_IF_DEFINED.fullmatch(directive)):
        return {"if 0": "skipped", "if 1": "taken"}.get(directive, "unknown")
    wanted, name = asked[1] != "ifndef" and "!" not in asked[1], asked[2]
    if name in defined:
        return "taken" if defined[name] == wanted else "skipped"
    is_guard = not wanted and re.match(rf"#\s*define\s+{name}\b", following)
    return "taken" if is_guard else "unknown"


def _split(text: str) -> Iterator[str]:
    depth = start = opened = 0
    for mark in re.finditer(r"[{};]", text + ";"):
        if mark[0] == "{":
            depth, opened = depth + 1, opened if depth else mark.start()
        elif mark[0] == "}" and depth:
            depth, head = depth - 1, text[start:opened]
            is_function = 0 < head.count("(") == head.count(")") and "typedef" not in head
            if not depth and is_function and not re.match(r"\s*[,{]", text[mark.end() :]):
                yield " ".join(head.split())
                start = mark.end()
        elif not depth:  # A stray brace closed an extern "C" or a namespace.
            yield " ".join(text[start : mark.start()].split())
            start = mark.end()


def _only_data(statement: str) -> str:
    """A struct without its methods, static members and default values."""
    found = re.fullmatch(
        rf"((?:typedef )?struct) ?(?:{_MACRO} (?=\w))?(\w*) ?\{{(.*)\}}(.*)", statement
    )
    if not found or _UNREADABLE in statement:
        return statement
    start, tag, body, end = found.groups()
    if re.search(rf"\b{tag} ?\((const )?{tag}\b", body) and tag:
        return ""  # With a copy constructor, it is passed another way.
    data = (
        re.sub(rf"=(?:[^,(){{}}]|{_BRACKETS}|\{{.*?\}})*|(?<=[\w\]]) ?\{{[^;]*?\}}", "", each)
        for each in _split(body)
        if each and not _NOT_DATA.fullmatch(each)
    )
    return f"{start} {tag} {{{''.join(f'{each};' for each in data)}}}{end}"


def _bare_prototype(statement: str) -> str:
    """Without default values, and macros that are defined elsewhere."""
    calls = list(re.finditer(rf"(\w+) ?({_BRACKETS})", statement))
    if not calls or re.search(r"\( ?\*", statement[: calls[0].start(2) + 3]):
        return statement
    call = next((each for each in calls if not re.match(_MACRO, each[0])), calls[-1])
    result = statement[: call.start()].replace("static ", "")
    # As in EXPORT(int) f(), a macro may hold the type.
    result = re.sub(rf"{_MACRO} ?{_BRACKETS}(?=.*\w)", "", result)
    result = re.sub(rf"{_MACRO} ?\((.*)\)", r"\1", result)
    if trailing := re.search(r"->(.*)", statement[call.end() :]):
        result = trailing[1]
    listed = re.sub(rf"=(?:[^,()]|{_BRACKETS})*|{_MACRO} ?(?!\( ?\*){_BRACKETS}", "", call[2])
    # A reference is marked with a word that is free by now.
    whole = f"{result} {call[1]}{listed}".replace("&", " * volatile ")
    whole = re.sub(rf"(?<=\*)\s*{_MACRO}(?=\s+\w)", " ", whole)
    return re.sub(r"(?<![^(,])[\w\s]+?(?=\*|\b\w+\s*[(),[])", _undecorated, whole)


def _undecorated(words: re.Match[str]) -> str:
    """The words of a type. If none but macros could name it, the last of those does."""
    text = re.sub(r"\b[A-Z_]*_CONST\b", "const", words[0])
    if re.search(r"\b(?!(const|struct|enum)\b)\w", re.sub(_MACRO, " ", text)):
        return re.sub(rf"(?<!struct )(?<!enum ){_MACRO}", " ", text)
    return re.sub(rf"{_MACRO}(?=.*{_MACRO})", " ", text)

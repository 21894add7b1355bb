"""The headers that C or CUDA source includes, found with no compiler, to tell when it changes."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from dse.core.digest import digest
from dse.program.user_code import text_of

# Its groups are the opening quote or bracket, and the name.
INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*(["<])([^">\n]+)[">]', re.MULTILINE)
# A macro may hold the name of a header, for `#include MACRO`.
_HEADER_NAME = re.compile(r'(?:#[ \t]*(?:include|define[ \t]+\w+)[ \t]*|=)["<]([^">\n]{1,200})[">]')
_FOLDER = re.compile(r"^(?:-I|--include-path|-isystem|-iquote|-idirafter)[= \n]*(.+)", re.MULTILINE)
_FIRST_HEADER = re.compile(r"^(?:-include|--pre-include|-imacros)[= \n]+(.+)", re.MULTILINE)
_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?(?:\*/|\Z)|("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|\w+\(?|"""
    r"""\+\+|--|&&|\S|\n)""",
    re.DOTALL,
)


def folders_of(file: Path, options: Iterable[str]) -> list[Path]:
    """Each -I folder, taken from the working folder and from the file's; then the file's own."""
    given = _FOLDER.findall("\n".join(options))
    return [*(base / each for each in given for base in (Path.cwd(), file.parent)), file.parent]


def find_header(name: str, includer: Path, folders: Sequence[Path]) -> Path | None:
    places = (each / name for each in (includer.parent, *folders))
    return next((each.resolve() for each in places if each.is_file()), None)


def included(file: Path, text: str, options: Sequence[str] = ()) -> dict[Path, str]:
    """The text of each header that it includes, directly or not, under whatever #if."""
    folders, command = [*folders_of(file, options), Path.cwd()], "\n".join(options)
    pending = [(file, _FIRST_HEADER.findall(command) + _HEADER_NAME.findall(command + text))]
    headers: dict[Path, str] = {}
    while pending:
        file, names = pending.pop()
        for name in names:
            if (path := find_header(name, file, folders)) and path not in headers:
                headers[path] = text_of(path)
                pending.append((path, _HEADER_NAME.findall(headers[path])))
    return headers


def source_digest(file: Path, text: str, options: Sequence[str] = ()) -> str:
    """Covers the source, its headers and options. Comments, layout and folders do not count."""
    texts = text, *included(file, text, options).values()
    return digest([*map(_bare, texts), _FOLDER.sub("", "\n".join(options)).split()])


def _bare(code: str) -> str:
    """Its tokens. Only in a directive do the line's end and the space before a bracket matter."""
    tokens = filter(None, _TOKEN.findall(re.sub(r"\\\r?\n", "", code)))
    lines = [line.strip() for line in " ".join(tokens).split("\n")]
    kept = (f"{line}\n" if line[0] == "#" else line.replace("(", " (") for line in lines if line)
    return re.sub(" +", " ", " ".join(kept))

"""The headers that C or CUDA source includes."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

# Its groups are the opening quote or bracket, and the name.
INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*(["<])([^">\n]+)[">]', re.MULTILINE)
_FOLDER = re.compile(r"(?:-I|--include-path)[= ]*(.+)")


def folders_of(file: Path, options: Iterable[str]) -> list[Path]:
    """Those of the -I options, from the working folder and from the file's; then the file's."""
    given = [found[1] for each in options if (found := _FOLDER.fullmatch(each))]
    return [*(base / each for each in given for base in (Path.cwd(), file.parent)), file.parent]


def find_header(name: str, includer: Path, folders: Sequence[Path]) -> Path | None:
    places = (each / name for each in (includer.parent, *folders))
    return next((each.resolve() for each in places if each.is_file()), None)


def included(file: Path, text: str, options: Iterable[str] = ()) -> dict[Path, str]:
    """The text of each that can be found, directly or not."""
    folders, pending = folders_of(file, options), [(file, text)]
    headers: dict[Path, str] = {}
    while pending:
        file, text = pending.pop()
        for _, name in INCLUDE.findall(text):
            if (path := find_header(name, file, folders)) and path not in headers:
                headers[path] = path.read_text("utf-8-sig", errors="replace")
                pending.append((path, headers[path]))
    return headers


def inlined(file: Path, text: str, seen: set[Path]) -> str:
    """With the text of each header that is in quotes and can be found, at its first #include."""

    def header(include: re.Match[str]) -> str:
        path = find_header(include[2], file, [Path.cwd()]) if include[1] == '"' else None
        if path is None or path in seen:
            return ""
        seen.add(path)
        return inlined(path, path.read_text("utf-8-sig", errors="replace"), seen) + "\n"

    return INCLUDE.sub(header, text)

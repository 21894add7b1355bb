"""The headers that a CUDA source includes."""

import re
from pathlib import Path

from dse.program.kernels import CudaSource

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]', re.MULTILINE)
_FOLDER = re.compile(r"(?:-I|--include-path)[= ]*(.+)")


def included(source: CudaSource) -> dict[Path | str, str]:
    """The text of each that is beside it or under a -I option, and just the name of any other."""
    folders = [Path(found[1]) for each in source.options if (found := _FOLDER.fullmatch(each))]
    headers: dict[Path | str, str] = {}
    pending = [(source.file, str(source.code))]
    while pending:
        file, text = pending.pop()
        for name in _INCLUDE.findall(text):
            places = (each / name for each in (file.parent, *folders, source.file.parent))
            if (path := next(filter(Path.is_file, places), None)) is None:
                headers[name] = ""
            elif (path := path.resolve()) not in headers:
                headers[path] = path.read_text(errors="replace")
                pending.append((path, headers[path]))
    return headers

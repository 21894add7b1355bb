"""Paths as users type them, and writing files so that nothing is lost."""

import os
import re
from pathlib import Path

PathLike = str | os.PathLike[str]

# How reports, comparisons and exports begin, in every release.
_OURS = re.compile(
    rb"(# )?(Design rules for .*\bTimes\s+are\s|Comparison of \d+ runs)"
    rb"|<!DOCTYPE html>.*<title>Design rules for "
    rb'|("""|// )A schedule exported by dse'
    rb'|\{\s+"(program|runs|traceEvents)":.* on the \w+ backend',
    re.DOTALL,
)


def expanded(path: PathLike) -> Path:
    """With ~ as the home folder, since a shell leaves it alone in KEY=~/file."""
    try:
        return Path(path).expanduser()
    except RuntimeError:  # No such user: the name just starts with a tilde.
        return Path(path)


def holds_users_work(path: Path) -> bool:
    """Whether this is a file with something in it that dse did not write."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            start = file.read(2**13)
    except OSError:
        return os.path.lexists(path)
    return bool(start) and not _OURS.match(start)


def write_atomically(path: Path, text: str) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("w", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)

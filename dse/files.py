"""Writing files so that nothing is lost."""

import os
import re
from pathlib import Path

# How reports, comparisons and exports begin, in every release.
_OURS = re.compile(
    rb"(# )?(Design rules for .*\bTimes\s+are\s|Comparison of \d+ runs)"
    rb"|<!DOCTYPE html>.*<title>Design rules for "
    rb'|("""|// )A schedule exported by dse'
    rb'|\{\s+"(program|runs|traceEvents)":.* on the \w+ backend',
    re.DOTALL,
)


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

"""Where a command's result goes."""

import sys
from pathlib import Path

from dse.errors import InputError
from dse.files import holds_users_work, write_atomically


def show(text: str, out: Path | None = None) -> None:
    """Write to `out`, or else to stdout in whatever encoding that has."""
    from dse.records.reader import JOURNAL

    if text and not text.endswith("\n"):
        text += "\n"
    if out is None:
        if "µ".encode(sys.stdout.encoding or "ascii", "ignore") == b"":
            text = text.replace("µ", "u")
        print(text, end="", flush=True)
        return
    # Such as /dev/stdout, which may lead to a log.
    is_stream = out.absolute().parts[1:2] in (("dev",), ("proc",)) and "shm" not in out.parts
    # A journal is empty when its run begins, and would lose all the trials to come.
    if not is_stream and (holds_users_work(out) or (out.name == JOURNAL and out.exists())):
        raise InputError(
            f"--out would overwrite {out}, which dse did not write as a report. Choose another."
        )
    try:
        if out.is_symlink() or (out.exists() and not out.is_file()):
            out.write_text(text, encoding="utf-8")  # Written through, and not replaced.
        else:
            out.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(out, text)
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error.strerror}.") from None

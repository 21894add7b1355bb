"""Ask libclang, which runs in a process of its own: a header can crash it, or keep it for ever."""

import atexit
import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from dse.core.digest import digest
from dse.errors import ProgramError
from dse.program.foreign.includes import included
from dse.program.user_code import MAX_SOURCE_BYTES

# For each reading of a source. One that includes much of the standard library takes a second.
MAX_SECONDS, MAX_GIB = 5, 2
_one_at_a_time = threading.Lock()


class Source(NamedTuple):
    file: Path  # Where the text is taken to stand.
    text: str
    flags: tuple[str, ...] | None = None  # None if the build's are not known.
    headers: str = ""  # A digest of those that it includes, so that an edit is read anew.
    language: Literal["c++", "c", "cuda"] = "c++"


def source_of(file: Path, text: str, flags: tuple[str, ...] | None) -> Source:
    if len(text) > MAX_SOURCE_BYTES:
        raise ProgramError(f"The source is over {MAX_SOURCE_BYTES >> 20} MiB, the most dse reads.")
    return Source(file, text, flags, digest([included(file, text, flags or ())]))


def ask(function: str, source: Source, *more: Any) -> Any:
    """The result of a function of this package, given as module:name, in that process."""
    with _one_at_a_time:
        worker: Any = _worker()
        try:
            pickle.dump((function, Path.cwd(), (source, *more)), worker.stdin)
            worker.stdin.flush()
            answer = pickle.load(worker.stdout)
        except BaseException as error:
            _stop(worker)  # After an interrupt, its answer would be taken for the next one's.
            if not isinstance(error, EOFError | BrokenPipeError):
                raise
            raise ProgramError(
                f"{source.file.name} is too large or too deeply nested: libclang cannot read it "
                f"within its stack, {MAX_SECONDS} s and {MAX_GIB} GiB. Give only the declarations "
                f"that the function needs, and no -march that is newer than libclang."
            ) from None
    if isinstance(answer, Exception):
        raise answer
    return answer


@cache
def _worker() -> subprocess.Popen[bytes]:
    # It must find this very dse, which need not be installed.
    folders = filter(None, (str(Path(__file__).parents[4]), os.environ.get("PYTHONPATH")))
    worker = subprocess.Popen(
        [sys.executable, "-P", "-m", f"{__package__}.worker"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        # Each thread of NumPy's would count against its memory.
        env={**os.environ, "PYTHONPATH": os.pathsep.join(folders), "OPENBLAS_NUM_THREADS": "1"},
        start_new_session=True,  # Signals are for the job. It ends when its input does.
    )
    atexit.register(_stop, worker)
    return worker


def _stop(worker: subprocess.Popen[bytes]) -> None:
    _worker.cache_clear()
    worker.kill()
    with suppress(OSError, ValueError):
        worker.communicate()

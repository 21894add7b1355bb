"""The process in which libclang runs. It answers until its input ends."""

import os
import pickle
import pkgutil
import resource
import signal
import sys
from contextlib import suppress
from typing import Any

from dse.errors import ProgramError
from dse.program.foreign.frontend.process import MAX_GIB, MAX_SECONDS

_MAX_WAIT = 120  # Seconds by the clock, for an #include of something that never answers.


def _answer(function: str, arguments: tuple[Any, ...]) -> Any:
    try:
        return pkgutil.resolve_name(f"{__package__}.{function}")(*arguments)
    except ImportError:
        return ProgramError("dse reads C++ with libclang: run `pip install libclang`.")
    except (MemoryError, RecursionError):
        raise
    except Exception as error:
        return error


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # The job's own limit may be lower.
        resource.setrlimit(resource.RLIMIT_AS, (MAX_GIB << 30, MAX_GIB << 30))
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        function, folder, arguments = pickle.load(sys.stdin.buffer)
        os.chdir(folder)
        signal.alarm(_MAX_WAIT)
        signal.setitimer(signal.ITIMER_PROF, MAX_SECONDS)
        sys.stdout.buffer.write(pickle.dumps(_answer(function, arguments)))
        sys.stdout.buffer.flush()
        signal.alarm(0)


if __name__ == "__main__":
    main()

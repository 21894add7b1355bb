"""Have the last word when a signal such as SIGSEGV is about to end the process."""

import ctypes
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_FATAL = [signal.Signals[f"SIG{n}"] for n in ("SEGV", "BUS", "ABRT", "ILL", "FPE", "TRAP", "SYS")]
_PATIENCE_SECONDS = 20
_Handler = ctypes.CFUNCTYPE(None, ctypes.c_int)


@contextmanager
def on_fatal_signal(last_words: Callable[[str], object]) -> Iterator[None]:
    """Call `last_words` with the signal's name, on the thread at fault. Then the signal acts.

    Python's own handlers wait for the faulting call to return, which it never does.
    """
    libc, owner = ctypes.CDLL(None), os.getpid()
    saved = {number: ctypes.create_string_buffer(512) for number in _FATAL}

    def handle(number: int) -> None:
        try:
            if os.getpid() == owner:
                # The fault may have left a lock held, as in malloc.
                libc.signal(signal.SIGALRM, None)
                libc.alarm(_PATIENCE_SECONDS)
                last_words(f"{signal.Signals(number).name} ({signal.strsignal(number)})")
        finally:
            libc.sigaction(number, saved[signal.Signals(number)], None)
            signal.raise_signal(number)

    handler = _Handler(handle)
    for number, action in saved.items():
        libc.sigaction(number, None, action)
        libc.signal(number, handler)
    try:
        yield
    finally:
        for number, action in saved.items():
            libc.sigaction(number, action, None)

"""Have the last word when a signal such as SIGSEGV, or C's exit(), is about to end the process."""

import ctypes
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_FATAL = [signal.Signals[f"SIG{n}"] for n in ("SEGV", "BUS", "ABRT", "ILL", "FPE", "TRAP", "SYS")]
_PATIENCE_SECONDS = 20
_SPARE_STACK_BYTES = 2**20
_LINUX = sys.platform == "linux"  # The structs below are laid out as it has them.
_SA_FLAGS, _SA_ONSTACK = 34, 0x08000000  # Which int of a struct sigaction, and which bit.
_Handler = ctypes.CFUNCTYPE(None, ctypes.c_int)
_Stack = ctypes.c_size_t * 3
leaving = threading.Event()  # Set before dse ends the job itself, which MPI does by exit().


@contextmanager
def on_death(last_words: Callable[[str], object]) -> Iterator[None]:
    """Call `last_words` with the cause, on the thread at fault. Then the process ends.

    Python's own handlers wait for the faulting call to return, which it never does.
    """
    libc, owner, over = ctypes.CDLL(None), os.getpid(), threading.Event()
    saved = {int(number): (ctypes.c_int * 128)() for number in _FATAL}

    def speak(cause: str) -> None:
        # The fault may have left a lock held, as in malloc.
        libc.signal(signal.SIGALRM, None)
        libc.alarm(_PATIENCE_SECONDS)
        with suppress(SystemExit):  # From an MPI_Abort that returned.
            last_words(cause)

    def on_signal(number: int) -> None:
        try:
            if os.getpid() == owner:
                speak(f"{signal.Signals(number).name} ({signal.strsignal(number)})")
        finally:
            libc.sigaction(number, saved[number], None)
            signal.raise_signal(number)

    def on_exit(_: int) -> None:
        if os.getpid() == owner and not over.is_set() and not leaving.is_set():
            try:
                speak("a call of exit()")
            finally:
                os._exit(1)  # The op's own status could pass for success, or for a refusal.

    handler, at_exit = _Handler(on_signal), _Handler(on_exit)
    for number, action in saved.items():
        libc.sigaction(number, None, action)
        libc.signal(number, handler)
        if _LINUX:
            libc.sigaction(number, None, ours := type(action)())
            ours[_SA_FLAGS] |= _SA_ONSTACK
            libc.sigaction(number, ours, None)
    libc["__cxa_atexit"](at_exit, None, at_exit)
    try:
        with _spare_stack():
            yield
    finally:
        over.set()
        libc["__cxa_finalize"](at_exit)  # The only way to take an exit handler back is to run it.
        for number, action in saved.items():
            libc.sigaction(number, action, None)


class OpThread(threading.Thread):
    """A thread on which even an op that overflows the stack can be named."""

    def run(self) -> None:
        with _spare_stack():
            super().run()


@contextmanager
def _spare_stack() -> Iterator[None]:
    if not _LINUX:
        yield
        return
    libc, earlier = ctypes.CDLL(None), _Stack()
    memory = ctypes.create_string_buffer(_SPARE_STACK_BYTES)
    libc.sigaltstack(_Stack(ctypes.addressof(memory), 0, len(memory)), earlier)
    try:
        yield
    finally:
        libc.sigaltstack(earlier, None)

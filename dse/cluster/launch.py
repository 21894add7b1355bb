"""Start `dse` under mpirun, and pass signals on to it."""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from types import FrameType

from dse.cluster.stop import handling_signals
from dse.errors import InputError

_SET_PARENT_DEATH_SIGNAL = 1


def _mpirun(ranks: int) -> list[str]:
    # An MPI wheel's mpirun lies beside Python, and the library that mpi4py loads is then that one.
    search = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    mpirun = shutil.which("mpirun", path=search) or shutil.which("mpiexec", path=search)
    if mpirun is None:
        raise InputError(
            "-n needs mpirun, which is not on the PATH. Load the site's MPI module, or start dse "
            "with srun and no -n. Away from a cluster, `pip install mpich` gives one."
        )
    version = subprocess.run([mpirun, "--version"], capture_output=True, text=True, check=False)
    flags = []
    if any(name in version.stdout for name in ("Open MPI", "OpenRTE")):
        # Its default of one core for each rank would starve the threads of the cpu backend.
        flags = ["--oversubscribe", "--bind-to", "none"]
        if os.geteuid() == 0:
            flags.append("--allow-run-as-root")
    return [mpirun, *flags, "-n", str(ranks)]


def launch(ranks: int, arguments: Sequence[str], quiet: bool) -> tuple[int, bool]:
    """The job's exit status, and whether it was told to stop. `quiet` drops its standard output."""
    command = [*_mpirun(ranks), sys.executable, "-P", "-m", "dse", *arguments]
    prctl = getattr(ctypes.CDLL(None), "prctl", None)
    job: subprocess.Popen[bytes] | None = None
    signalled_at = None

    def pass_on(number: int, _: FrameType | None) -> None:
        nonlocal signalled_at
        if signalled_at is None:
            signalled_at = time.monotonic()
            if number != signal.SIGUSR1:
                with suppress(OSError):  # Not `print`, which the signal may have interrupted.
                    name = signal.Signals(number).name
                    os.write(2, f"dse: passing {name} on to the ranks as SIGUSR1\n".encode())
        insists = number == signal.SIGINT and time.monotonic() - signalled_at > 1
        if job is not None:
            # Every mpirun forwards SIGUSR1, whereas Open MPI answers SIGTERM by killing the ranks.
            job.send_signal(signal.SIGKILL if insists else signal.SIGUSR1)

    with handling_signals(pass_on):
        job = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL if quiet else None,
            # Out of reach of the terminal's Ctrl-C, but never outliving this process.
            start_new_session=True,
            preexec_fn=prctl and (lambda: prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)),
        )
        return job.wait(), signalled_at is not None

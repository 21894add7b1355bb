"""Start real processes from tests. Each gets a timeout, and is ended with its children."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent
DSE = [sys.executable, "-m", "dse"]
TIMEOUT = 600  # Only a hang may reach it, so it is five times what a job takes on a busy machine.


def environment(**extra):
    return {
        **os.environ,
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": os.pathsep.join(filter(None, (str(ROOT), os.environ.get("PYTHONPATH")))),
        "PYTHONDONTWRITEBYTECODE": "",  # Compiling anew in every rank would double a test's time.
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        # Open MPI needs telling; MPICH ignores these.
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
        "PRTE_MCA_hwloc_default_binding_policy": "none",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        **{name: str(value) for name, value in extra.items()},
    }


def mpirun(ranks):
    return [
        os.environ.get("MPIRUN") or shutil.which("mpirun", path=environment()["PATH"]),
        "-n",
        str(ranks),
    ]


def start(command, cwd=None, **extra_environment):
    return subprocess.Popen(
        [str(part) for part in command],
        cwd=cwd,
        env=environment(**extra_environment),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def finish(process, timeout=TIMEOUT):
    try:
        stdout, stderr = process.communicate(timeout=timeout)
    except BaseException:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        raise
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def run(command, cwd=None, timeout=TIMEOUT, status=0, **extra_environment):
    """Run to the end, and check the exit status unless `status` is None."""
    result = finish(start(command, cwd, **extra_environment), timeout)
    assert status in (None, result.returncode), (
        f"{result.returncode}\n{result.stdout}{result.stderr}"
    )
    return result


def run_ranks(ranks, script, *arguments, **options):
    """Run a Python script under mpirun. An exception on one rank ends them all."""
    return run([*mpirun(ranks), sys.executable, "-m", "mpi4py", script, *arguments], **options)

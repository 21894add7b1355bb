"""What a launcher's environment tells a process before MPI has started."""

import os

OPEN_MPI_SIZE, SLURM_SIZE = "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"
SLURM_TERMINAL = "SLURM_PTY_PORT"  # Set by `srun --pty`, and inherited by any srun typed there.
_RANK = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "PALS_RANKID", "SLURM_PROCID")
# Innermost launcher first: mpirun starts its own daemons as a Slurm step of another size.
_SIZE = (OPEN_MPI_SIZE, "PMI_SIZE", SLURM_SIZE)


def launched_rank() -> int:
    _, rank = _first(_RANK)
    return rank


def stated_size() -> tuple[str, int]:
    """The variable in which a launcher counts its processes, and that count, or else 0."""
    return _first(_SIZE)


def launched_size() -> int | None:
    """None with no launcher. A step of one task, or on a terminal, is a shell."""
    variable, size = stated_size()
    is_shell = variable == SLURM_SIZE and (size == 1 or SLURM_TERMINAL in os.environ)
    return size if size and not is_shell else None


def _first(names: tuple[str, ...]) -> tuple[str, int]:
    for name in names:
        if os.environ.get(name, "").isdecimal():
            return name, int(os.environ[name])
    return "", 0

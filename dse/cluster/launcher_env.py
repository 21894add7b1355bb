"""What a launcher's environment tells a process before MPI has started."""

import os

_RANK = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "PALS_RANKID", "SLURM_PROCID")
# These come before Slurm's count, since mpirun starts its own daemons as a step of another size.
_SIZE = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE")


def launched_rank() -> int:
    return _first(_RANK) or 0


def launched_size() -> int | None:
    """None with no launcher. A step of one task, or on a terminal, is a shell."""
    tasks = _first(("SLURM_STEP_NUM_TASKS",))
    return _first(_SIZE) or (tasks if tasks != 1 and "SLURM_PTY_PORT" not in os.environ else None)


def _first(names: tuple[str, ...]) -> int | None:
    values = (os.environ.get(name, "") for name in names)
    return next((int(value) for value in values if value.isdecimal()), None)

"""The command that examines the machine."""

from typing import Annotated

from typer import Option

from dse.cli.output import show
from dse.errors import InputError, match_name


def doctor(
    backend: Annotated[str, Option(metavar="NAME", help="auto, cuda or cpu.")] = "auto",
) -> None:
    """Check ranks, GPUs, MPI and timing noise. Run it alone or under a launcher."""
    from dse import mpi
    from dse.doctor import diagnose

    backend = match_name("live backend", backend, ("auto", "cuda", "cpu"))
    mpi.ask_for_threads("funneled")
    try:
        comm = mpi.api().COMM_WORLD
    except InputError:
        comm = None
    diagnose(comm, backend, emit=show)

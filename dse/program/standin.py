"""Build a program for several ranks without MPI: each rank is a thread."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from dse.core.structure import Structure
from dse.errors import InputError
from dse.program.agreement import agree
from dse.program.communicators import Job, StandInComm, StrandedError
from dse.program.loader import ProgramFunction, call_program
from dse.program.plan import Plan, finish
from dse.program.staging import Staging

MAX_RANKS = 1024
_T = TypeVar("_T")


def on_ranks(ranks: int, work: Callable[[StandInComm], _T]) -> list[_T]:
    """Run `work` once for each rank, and raise the error that caused any others."""
    if not 1 <= ranks <= MAX_RANKS:
        raise InputError(f"Without MPI, the rank count must be from 1 to {MAX_RANKS}, not {ranks}.")
    job = Job(ranks)

    def run(rank: int) -> _T:
        try:
            return work(StandInComm(job, range(ranks), rank))
        finally:
            job.pause()

    with ThreadPoolExecutor(ranks) as pool:
        futures = [pool.submit(run, rank) for rank in range(ranks)]
    errors = [error for future in futures if (error := future.exception()) is not None]
    if errors:
        raise min(errors, key=lambda error: isinstance(error, StrandedError))
    return [future.result() for future in futures]


def plan_without_mpi(
    function: ProgramFunction, ranks: int, settings: Mapping[str, Any], staging: Staging = "none"
) -> tuple[Plan, dict[str, str]]:
    """Rank 0's plan, and the digests of all ranks."""

    def build(comm: StandInComm) -> tuple[Plan, dict[str, str]]:
        return agree(finish(call_program(function, comm, settings), staging, comm), comm)

    return on_ranks(ranks, build)[0]


def structure_of(function: ProgramFunction, ranks: int, settings: Mapping[str, Any]) -> Structure:
    return plan_without_mpi(function, ranks, settings)[0].structure

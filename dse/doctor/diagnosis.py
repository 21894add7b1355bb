"""The checks of `dse doctor`, in order. The one that can kill the job comes last."""

from collections.abc import Callable

from dse import mpi
from dse.cluster.placement import placement_warnings, refuse_split_launch, spans, survey
from dse.core.transfers import KINDS
from dse.doctor import library, probe
from dse.doctor.sheet import Sheet, problem_text
from dse.doctor.timing import check_timing
from dse.errors import InputError
from dse.execute.backends.base import Backend
from dse.execute.backends.choose import choose_backend, choose_executor, choose_staging
from dse.execute.backends.cpu import CpuBackend
from dse.program.planning.staging import LEVELS, Staging, is_staged, least_staging
from dse.program.ranks.communicators import Job, StandInComm

_STREAMS = 2
_CLAIMS = {True: "yes", False: "no", None: "it cannot be asked"}
_STAGED = {
    "none": "gives device buffers straight to MPI",
    "reductions": "copies only reductions, gets and puts through pinned memory",
    "collectives": "copies only collectives through pinned memory",
    "all": "copies every message through pinned memory",
}


def diagnose(comm: mpi.Comm | None, backend: str, emit: Callable[[str], object]) -> list[str]:
    """Collective. Returns the problems, with their fixes. `comm` is None if no MPI library loads.

    Rank 0 gives `emit` the text as it is known. If MPI crashes or hangs on the backend's buffers,
    nothing can return: that problem goes to stdout, and the process exits with status 1.
    """
    ranks = StandInComm(Job(1), range(1), 0) if comm is None else comm
    sheet = Sheet(emit if ranks.Get_rank() == 0 else lambda _: None)
    _check_library(sheet, comm)
    live = _check_backend(sheet, ranks, backend)
    try:
        _check_places(sheet, ranks, live)
        check_timing(sheet, ranks, live)
        if comm is not None:
            _check_messages(sheet, comm, live)
    finally:
        live.close()
    count = len(sheet.problems)
    sheet.heading(f"{count or 'No'} problem{'' if count == 1 else 's'} found.")
    return sheet.problems


def _check_library(sheet: Sheet, comm: mpi.Comm | None) -> None:
    sheet.heading("MPI")
    if comm is None:
        sheet.problem(
            "No MPI library could be loaded, so only reports, replay and the sim backend work. On "
            "a cluster, load the site's MPI module. Elsewhere, `pip install mpich` gives one "
            "without CUDA support."
        )
        return
    file = library.loaded_file()
    wheel = library.wheel_of(file) if file else None
    site = library.site_mpi(file) if file and wheel else None
    claim = mpi.claims_cuda_support()
    names = comm.allgather(mpi.library())
    file, wheel, site, claim = comm.bcast((file, wheel, site, claim))
    sheet.fact("library", names[0] + (f", from the Python package {wheel}" if wheel else ""))
    if file:
        sheet.fact("file", str(file))
    sheet.fact("claims CUDA", _CLAIMS[claim])
    sheet.fact("ranks", str(len(names)))
    try:
        refuse_split_launch(comm)
    except InputError as error:
        sheet.problem(str(error))
    if site:
        sheet.problem(
            f"The {wheel} wheel hides the site's MPI ({site}), and has no CUDA support. Run "
            f"`pip uninstall {wheel}`."
        )
    if others := [rank for rank, name in enumerate(names) if name != names[0]]:
        sheet.problem(
            f"Rank {others[0]} loaded another library, {names[others[0]]}. Load the same modules "
            f"on every node."
        )


def _check_backend(sheet: Sheet, comm: mpi.Comm, name: str) -> Backend:
    sheet.heading("Backend")
    executor = choose_executor("native")
    try:
        backend, why = choose_backend(name, comm, executor)
    except InputError as error:
        sheet.problem(str(error))
        backend, why = CpuBackend(executor), "for the checks below only"
    sheet.fact("in use", f"{backend.name} ({why})")
    return backend


def _check_places(sheet: Sheet, comm: mpi.Comm, backend: Backend) -> None:
    sheet.heading("Ranks")
    places = survey(comm, backend)
    for place in places:
        device = place.device["name"]
        if "pci" in place.device:
            device = f"GPU {place.device['index']} ({device}, {place.device['pci']})"
        numa = "" if place.numa is None else f", NUMA node {place.numa}"
        cores = f"cores {spans(place.cores)} of {place.host_cores}"
        sheet.fact(f"rank {place.rank}", f"{place.host}, {device}, {cores}{numa}")
    for warning in placement_warnings(places, backend.name, _STREAMS):
        sheet.problem(warning)


def _check_messages(sheet: Sheet, comm: mpi.Comm, backend: Backend) -> None:
    sheet.heading("Messages")
    if backend.name == "cuda":
        _check_device_buffers(sheet, comm, backend)
        return
    sheet.note("Device buffers are not tried on the cpu backend.")
    fix = "Check the MPI installation with the site's own examples."
    if all(_passes(sheet, comm, backend, kind, "none", fix) for kind in ("send", "allreduce")):
        sheet.note(f"Host buffers arrived intact {_route(comm)}.")


def _check_device_buffers(sheet: Sheet, comm: mpi.Comm, backend: Backend) -> None:
    default = choose_staging(backend.name, comm)
    sheet.note(f"By default, a run here {_STAGED[default]}.")
    for transfer in ("send", "allreduce"):
        if failure := probe.try_transfer(comm, backend, transfer, "all"):
            sheet.problem(
                f"{failure}, by way of pinned memory. Check the MPI and CUDA installations."
            )
            return
    sheet.note("Messages staged through pinned memory arrived intact.")
    # Reductions and windows are known to crash libraries that take all else, so they are left be.
    tried = "reductions" if default == "all" else default
    direct = [name for name in probe.TRIED if not is_staged(KINDS[name], tried)]
    # The kinds that need the most staging come first, so the first failure names enough of it.
    for level in reversed(LEVELS):
        transfers = [name for name in direct if least_staging(KINDS[name]) == level]
        fix = f"Pass --staging {level} to `dse explore`, or use another build of MPI."
        if default == "all":
            fix = (
                "Runs are safe, since they copy messages through pinned memory. To do without "
                "those copies, install mpi4py against a CUDA-aware MPI."
            )
        if transfers:
            # Nothing can catch a library that ends the job itself.
            calls = ", ".join(map(_call_name, transfers))
            sheet.note(
                f"Trying device buffers in {calls}. If the output ends here, MPI cannot take "
                f"them. {fix}"
            )
        if not all(_passes(sheet, comm, backend, name, tried, fix) for name in transfers):
            return
    sheet.note(f"Device buffers arrived intact {_route(comm)}.")
    if comm.Get_size() == 1:
        sheet.note("Run this under the launcher, with two ranks or more, to try the real paths.")
    elif default == "all":
        sheet.note(f"Pass --staging {tried} to `dse explore` to send them directly.")


def _passes(
    sheet: Sheet, comm: mpi.Comm, backend: Backend, transfer: str, staging: Staging, fix: str
) -> bool:
    memory = "device" if backend.name == "cuda" else "host"

    def verdict(what: str) -> str:
        return f"{what}, so {memory} buffers do not pass through {_call_name(transfer)}. {fix}"

    comm.Barrier()  # No rank may end the job before rank 0 has printed the text so far.
    with probe.last_words(comm.Get_rank(), lambda what: problem_text(verdict(what))):
        failure = probe.try_transfer(comm, backend, transfer, staging)
    if failure:
        sheet.problem(verdict(failure))
    return not failure


def _call_name(transfer: str) -> str:
    return f"MPI_{KINDS[transfer].blocking_call}"


def _route(comm: mpi.Comm) -> str:
    return "between ranks" if comm.Get_size() > 1 else "from the only rank to itself"

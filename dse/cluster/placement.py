"""Where the launcher put each rank, and what is wrong with that."""

import os
import socket
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from dse import mpi
from dse.cluster.launcher_env import OPEN_MPI_SIZE, SLURM_SIZE, SLURM_TERMINAL, stated_size
from dse.core.place import Place, core_share
from dse.errors import InputError
from dse.execute.backends.base import Backend
from dse.execute.backends.cpu import usable_cores

_CORES = Path("/sys/devices/system/cpu")
_PCI = Path("/sys/bus/pci/devices")
_BLOCKING, _QUEUES = "CUDA_LAUNCH_BLOCKING", "CUDA_DEVICE_MAX_CONNECTIONS"
_USUAL_QUEUES, _MOST_QUEUES = 8, 32
_LAUNCHERS = {OPEN_MPI_SIZE: "Open MPI's mpirun", SLURM_SIZE: "srun"}


def refuse_split_launch(comm: mpi.Comm) -> None:
    """Raise if the launcher started several ranks, but MPI made each a job of its own."""
    variable, started = stated_size()
    if started <= 1 or comm.Get_size() > 1 or mpi.api().COMM_WORLD.Get_size() > 1:
        return
    if variable == SLURM_SIZE and SLURM_TERMINAL in os.environ and _has_terminal():
        return  # Typed into the shell of `srun --pty`. The tasks of a further srun have none.
    library, srun = mpi.library(), ""
    if variable != OPEN_MPI_SIZE and SLURM_SIZE in os.environ:
        srun = f"`srun --mpi={_slurm_plugin(library)}` (see `srun --mpi=list`), or with "
    raise InputError(
        f"{_LAUNCHERS.get(variable, 'The launcher')} started {started} processes "
        f"({variable}={started}), but each is an MPI job of one rank: the launcher does not match "
        f"the MPI library ({library}). Launch with {srun}the mpirun that came with that library."
    )


def survey(comm: mpi.Comm, backend: Backend) -> list[Place]:
    """Collective, on the whole job. Every rank's place, by rank."""
    cores, device = usable_cores(), backend.describe()
    mine = Place(
        comm.Get_rank(),
        socket.gethostname(),
        cores,
        os.cpu_count() or len(cores),
        numa_node(cores),
        device,
        distant_node(device.get("pci"), cores),
        {name: os.environ[name] for name in (_BLOCKING, _QUEUES) if name in os.environ},
    )
    places = list(comm.allgather(mine))
    _unlink_mpich_segments()  # Safe now, since every rank is past the start of MPI.
    return places


def numa_node(cores: Sequence[int]) -> int | None:
    nodes = _nodes_of(cores)
    return nodes.pop() if len(nodes) == 1 else None


def distant_node(pci: str | None, cores: Sequence[int]) -> int | None:
    """A device's NUMA node, if the system gives one and none of the cores is on it."""
    with suppress(OSError, ValueError):
        node, nodes = int((_PCI / str(pci).lower() / "numa_node").read_text()), _nodes_of(cores)
        if node >= 0 and nodes and node not in nodes:
            return node
    return None


def _nodes_of(cores: Sequence[int]) -> set[int]:
    links = (link for core in cores for link in (_CORES / f"cpu{core}").glob("node[0-9]*"))
    return {int(link.name.removeprefix("node")) for link in links}


def mapped_files() -> list[Path]:
    """The files in this process's memory. Empty where the system does not say."""
    try:
        maps = Path("/proc/self/maps").read_text(errors="replace")
    except OSError:
        return []
    return [Path(line.split(maxsplit=5)[-1]) for line in maps.splitlines()]


def placement_warnings(places: Sequence[Place], backend_name: str, streams: int) -> list[str]:
    """At most one warning of each kind, about the first host that has the problem."""
    by_host: dict[str, list[Place]] = defaultdict(list)
    for place in places:
        by_host[place.host].append(place)
    checks: list[Callable[[list[Place]], str]] = [_shared_gpu, _too_few_cores]
    if backend_name == "cpu":
        checks.append(partial(_starved_streams, streams=streams))
    if backend_name == "cuda":
        checks += [_blocking, partial(_few_queues, streams=streams), _far_from_its_gpu]
    warnings = []
    for check in checks:
        if found := [text for here in by_host.values() if (text := check(here))]:
            warnings.append(found[0] + (f" ({len(found)} hosts have this.)" if found[1:] else ""))
    return warnings


def spans(numbers: Sequence[int]) -> str:
    """Ascending numbers as Linux lists cores: 0-3,8."""
    present = set(numbers)
    firsts = [number for number in numbers if number - 1 not in present]
    lasts = [number for number in numbers if number + 1 not in present]
    return ",".join(str(a) if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True))


def _unlink_mpich_segments() -> None:
    """Remove the names of MPICH's shared memory, which stays mapped, so a kill leaves none behind.

    MPICH 5 names it after the job and step. A requeued job has the same ones, and fails in
    MPI_Init if it finds what its killed predecessor left.
    """
    for file in mapped_files():
        if file.match("/dev/shm/mpich_shm_*") or file.match("/dev/shm/mpich_vci_*"):
            with suppress(OSError):
                file.unlink()


def _has_terminal() -> bool:
    try:
        os.close(os.open(os.ctermid(), os.O_RDONLY))
    except OSError:
        return False
    return True


def _slurm_plugin(library: str) -> str:
    if "Open MPI" in library:
        return "pmix"
    return "cray_shasta" if "CRAY" in library.upper() else "pmi2"


def _shared_gpu(here: list[Place]) -> str:
    # By PCI id, because a launcher that hides the other GPUs makes every rank's GPU number 0.
    users: dict[str, list[int]] = defaultdict(list)
    for place in here:
        if "pci" in place.device:
            users[place.device["pci"]].append(place.rank)
    for pci, ranks in users.items():
        if len(ranks) > 1:
            effect = (
                "through MPS, so each has only a part of it"
                if all(place.device.get("mps") for place in here if place.rank in ranks)
                else "without MPS, so their kernels take turns"
            )
            return (
                f"Ranks {spans(ranks)} share the GPU {pci} on {here[0].host} {effect}. Ask for one "
                f"GPU a rank (in Slurm, --gpus-per-node={len(here)})."
            )
    return ""


def _blocking(here: list[Place]) -> str:
    for place in here:
        if place.variables.get(_BLOCKING, "").strip() not in ("", "0"):
            return (
                f"{_BLOCKING} is set on rank {place.rank}, so every launch waits for its kernel "
                f"and nothing overlaps. Unset it."
            )
    return ""


def _few_queues(here: list[Place], streams: int) -> str:
    for place in here:
        given = place.variables.get(_QUEUES, "").strip()
        asked = int(given) if given.isdecimal() else 0
        if streams > (queues := min(asked or _USUAL_QUEUES, _MOST_QUEUES)):
            return (
                f"Rank {place.rank} has {streams} streams for {_counted(queues, 'hardware queue')}"
                f", so work on one stream may wait for another's. Set {_QUEUES} (at most "
                f"{_MOST_QUEUES}) as your application does, or use fewer streams."
            )
    return ""


def _far_from_its_gpu(here: list[Place]) -> str:
    for place in here:
        if place.gpu_numa is not None:
            return (
                f"Rank {place.rank} runs on cores {spans(place.cores)} of {place.host}, but its "
                f"GPU is on NUMA node {place.gpu_numa}, so launches and copies cross between "
                f"nodes. Bind the rank near its GPU (in Slurm, --gpu-bind=closest or --cpu-bind)."
            )
    return ""


def _too_few_cores(here: list[Place]) -> str:
    bindings = [frozenset(place.cores) for place in here]
    for cores in dict.fromkeys([frozenset().union(*bindings), *bindings]):
        ranks = [place.rank for place in here if cores.issuperset(place.cores)]
        if len(ranks) > len(cores):
            return (
                f"Ranks {spans(ranks)} have only {_counted(len(cores), 'core')} between them "
                f"on {here[0].host}, so their times include waiting for one. Start fewer ranks, or "
                f"give each a core (in Slurm, --cpus-per-task; with mpirun, --bind-to none)."
            )
    return ""


def _starved_streams(here: list[Place], streams: int) -> str:
    if _too_few_cores(here) or here[0].device.get("bound_by_dse"):
        return ""
    for place in here:
        if len(place.cores) < place.host_cores and core_share(place, here) < streams + 1:
            return (
                f"Rank {place.rank} is bound to {len(place.cores)} of the {place.host_cores} cores "
                f"on {place.host}, but on the cpu backend it runs {streams + 1} threads (the host "
                f"and each stream), which then take turns. Use `mpirun --bind-to none` or "
                f"`srun --cpus-per-task={streams + 1}`."
            )
    return ""


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"

import json
import os
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from dse import mpi
from dse.cluster import placement
from dse.cluster.placement import placement_warnings, refuse_split_launch, spans
from dse.core.place import Place
from dse.errors import InputError
from tests.jobs import run_ranks

OMPI, PMI, SLURM = "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"
PTY = "SLURM_PTY_PORT"


def ranks(*bindings, host="a", gpus=None, first=0):
    devices = [{"pci": pci} for pci in gpus] if gpus else [{}] * len(bindings)
    return [
        Place(rank, host, list(cores), 8, 0, device)
        for rank, (cores, device) in enumerate(zip(bindings, devices, strict=True), first)
    ]


@pytest.fixture
def launch(monkeypatch, tmp_path):
    def refuse(environment, size=1, library="MPICH Version: 5", terminal=False):
        monkeypatch.setattr(os, "ctermid", lambda: os.devnull if terminal else tmp_path / "none")
        for name in (OMPI, PMI, SLURM, PTY):
            monkeypatch.delenv(name, raising=False)
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        world = SimpleNamespace(Get_size=lambda: size)
        monkeypatch.setattr(mpi, "api", lambda: SimpleNamespace(COMM_WORLD=world))
        monkeypatch.setattr(mpi, "library", lambda: library)
        try:
            return refuse_split_launch(SimpleNamespace(Get_size=lambda: 1))
        except InputError as error:
            return str(error)

    return refuse


@pytest.mark.parametrize(
    ("environment", "library", "fix"),
    [
        ({SLURM: "4"}, "MPICH Version: 5", "srun --mpi=pmi2"),
        ({PMI: "4", SLURM: "4"}, "Open MPI v5", "srun --mpi=pmix"),
        ({SLURM: "4"}, "MPI VERSION : CRAY MPICH version 8", "srun --mpi=cray_shasta"),
        ({SLURM: "4", PTY: "40000"}, "MPICH Version: 5", "srun --mpi=pmi2"),  # From a shell.
        ({PMI: "4"}, "Open MPI v5", "Launch with the mpirun"),
        ({OMPI: "4", SLURM: "1"}, "MPICH Version: 5", "Launch with the mpirun"),
    ],
)
def test_a_split_launch_is_refused_with_its_fix(launch, environment, library, fix):
    message = launch(environment, library=library)
    assert f"started 4 processes ({next(iter(environment))}=4)" in message
    assert library in message
    assert fix in message


@pytest.mark.parametrize(
    ("environment", "size"),
    [
        ({}, 1),
        ({SLURM: "1"}, 1),
        ({PMI: "junk"}, 1),
        ({OMPI: "1", SLURM: "3"}, 1),  # The step is mpirun's daemons.
        ({PMI: "4"}, 4),  # A group of one rank, in a whole job.
    ],
)
def test_a_true_launch_is_let_through(launch, environment, size):
    assert launch(environment, size) is None


def test_a_shell_from_srun_is_no_launch(launch):
    assert launch({SLURM: "4", PTY: "40000"}, terminal=True) is None
    assert launch({SLURM: "4"}, terminal=True)
    assert launch({PMI: "4", SLURM: "4", PTY: "40000"}, terminal=True)


def test_a_good_placement_draws_no_warning():
    assert placement_warnings(ranks(range(4), range(4, 8)), "cpu", 3) == []
    assert placement_warnings(ranks(*[range(8)] * 8), "cpu", 2) == []
    two_hosts = ranks([0], [1], gpus="xy") + ranks([0], [1], host="b", gpus="xy", first=2)
    assert placement_warnings(two_hosts, "cuda", 4) == []


def test_a_shared_gpu_is_named_once_for_all_hosts():
    places = ranks([0], [1], [2], gpus="xyx") + ranks([0], [1], host="b", gpus="xx", first=3)
    [warning] = placement_warnings(places, "cuda", 2)
    assert "Ranks 0,2 share the GPU x on a" in warning
    assert "--gpus-per-node=3" in warning
    assert "2 hosts" in warning


@pytest.mark.parametrize(
    ("bindings", "words"),
    [
        ([[0, 1]] * 3, "Ranks 0-2 have only 2 cores"),
        ([[0], [0], range(1, 8)], "Ranks 0-1 have only 1 core "),
        ([[0, 1], [1, 2], [0, 2], [2]], "Ranks 0-3 have only 3 cores"),
    ],
)
def test_too_few_cores_is_the_only_warning(bindings, words):
    [warning] = placement_warnings(ranks(*bindings), "cpu", 2)
    assert words in warning


@pytest.mark.parametrize("bindings", [([0], [1]), (range(4), range(4))])
def test_a_narrow_binding_starves_only_the_cpu_backend(bindings):
    [warning] = placement_warnings(ranks(*bindings), "cpu", 2)
    assert "--bind-to none" in warning
    assert "--cpus-per-task=3" in warning
    assert placement_warnings(ranks(*bindings), "cuda", 2) == []


def test_a_rank_has_a_numa_node_only_if_all_its_cores_do(tmp_path, monkeypatch):
    for core, node in enumerate((0, 0, 12)):
        (tmp_path / f"cpu{core}" / f"node{node}").mkdir(parents=True)
    monkeypatch.setattr(placement, "_CORES", tmp_path)
    found = [placement.numa_node(cores) for cores in ([0, 1], [2], [1, 2], [7])]
    assert found == [0, 12, None, None]


def test_cores_are_listed_as_linux_lists_them():
    assert spans([0, 1, 2, 5, 7, 8]) == "0-2,5,7-8"


@pytest.mark.mpi
@pytest.mark.skipif(sys.platform != "linux", reason="binds ranks with sched_setaffinity")
def test_the_survey_sees_each_ranks_own_binding(tmp_path):
    cores = sorted(os.sched_getaffinity(0))
    wanted = [cores[-1], cores[0]]
    script = tmp_path / "survey.py"
    script.write_text(
        f"""
import dataclasses, json, os
from dse import mpi
from dse.execute.backends.choose import choose_executor
from dse.execute.backends.cpu import CpuBackend
from dse.cluster.placement import mapped_files, refuse_split_launch, survey
comm = mpi.api().COMM_WORLD
refuse_split_launch(comm)
os.sched_setaffinity(0, [{wanted}[comm.rank]])
places = survey(comm, CpuBackend(choose_executor("native")))
# A kill from here on would leave nothing for a requeued job to trip over.
assert not [file for file in mapped_files() if file.name.startswith("mpich_") and file.exists()]
if comm.rank == 1:
    print(json.dumps([dataclasses.asdict(place) for place in places]))
"""
    )
    places = json.loads(run_ranks(2, script).stdout)
    assert [(place["rank"], place["cores"]) for place in places] == [
        (0, wanted[:1]),
        (1, wanted[1:]),
    ]
    assert {place["host"] for place in places} == {os.uname().nodename}


@pytest.mark.parametrize(
    ("change", "streams", "words"),
    [
        ({"variables": {"CUDA_LAUNCH_BLOCKING": "1"}}, 2, "CUDA_LAUNCH_BLOCKING is set on rank 1"),
        ({"variables": {"CUDA_LAUNCH_BLOCKING": "0"}}, 8, None),
        ({}, 9, "9 streams for 8 hardware queues"),
        ({"variables": {"CUDA_DEVICE_MAX_CONNECTIONS": "1"}}, 2, "2 streams for 1 hardware queue,"),
        ({"gpu_numa": 1}, 2, "cores 4-7 of a, but its GPU is on NUMA node 1"),
        ({"device": {"pci": "x"}}, 2, "without MPS"),
    ],
)
def test_what_would_spoil_a_gpu_run_is_warned_of(change, streams, words):
    first, second = ranks(range(4), range(4, 8), gpus="xy")
    warnings = placement_warnings([first, replace(second, **change)], "cuda", streams)
    assert [words in warning for warning in warnings] == [True] * bool(words)


def test_a_gpu_is_far_only_if_no_core_of_the_rank_is_on_its_node(tmp_path, monkeypatch):
    for folder in ("cpu0/node0", "cpu1/node1", "0000:0a:00.0", "unknown"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "0000:0a:00.0/numa_node").write_text("1\n")
    (tmp_path / "unknown/numa_node").write_text("-1\n")
    for name in ("_CORES", "_PCI"):
        monkeypatch.setattr(placement, name, tmp_path)
    assert placement.distant_node("0000:0A:00.0", [0]) == 1
    for pci, cores in (("0000:0A:00.0", [0, 1]), ("unknown", [0]), (None, [0])):
        assert placement.distant_node(pci, cores) is None

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from dse.core.place import Place, core_share
from dse.measure.roofline.loads import MIB, CpuLoads, allocate_at_most
from dse.measure.roofline.machine import domains
from tests.jobs import run_ranks

SCRIPT = """
import json, time
import numpy as np
import dse
from dse import mpi
from dse.execute.backends.choose import choose_executor
from dse.execute.backends.cpu import CpuBackend
from dse.cluster.placement import survey
from dse.measure.roofline import loads
from dse.measure.bench import LiveBench
from dse.measure.ranks import TrialFailedError
from dse.execute.binding import Binder
from dse.measure.heartbeat import Heartbeat
from dse.measure.roofline.machine import measure_roofline
from dse.program.ranks.agreement import agree
from dse.program.planning.plan import finish
from dse.space.generated import GeneratedSpace
from dse.space.encoding import arrange

comm = mpi.api().COMM_WORLD
seen = set()

def double(x):
    x *= 2

def look(halo, y):
    seen.add(float(halo[0]))
    time.sleep(0.01 * comm.rank)
    y[...] = halo

def total(y, z):
    z[...] = y.sum()

p = dse.Program("toy")
x = p.input("x", np.full(100, comm.rank + 1.0))
halo, y, z = p.buffers(halo=100, y=100, z=1)
p.kernel("double", double, updates=x, flops=100, bytes=1600)
p.wait(*p.exchange(x, halo, to=1 - comm.rank, source=1 - comm.rank))
p.kernel("look", look, reads=halo, writes=y)
p.kernel("total", total, reads=y, writes=z, bytes=2**40)
plan = agree(finish(p, "all", comm), comm)
written = arrange(GeneratedSpace(plan.structure, 2))
binder = Binder(plan, CpuBackend(choose_executor("native")), comm)
bench = LiveBench(binder, comm, Heartbeat())
places = survey(comm, bench.binder.backend)
roof = measure_roofline(bench, written, places)
assert seen == {2.0 * (2 - comm.rank)}, seen
assert all(other == roof for other in comm.allgather(roof))

def no_memory(*_):
    raise MemoryError("full")

refusals = []
# A GPU may have room for the arrays, and then none to load a kernel.
for owner, name in ((loads.CpuLoads, "memory"), (loads, "allocate_at_most")):
    if comm.rank == 1:
        setattr(owner, name, no_memory)
    try:
        measure_roofline(bench, written, places)
    except TrialFailedError as error:
        refusals.append(str(error))
status = bench.measure(written).status
bench.binder.close()
if comm.rank == 0:
    print(json.dumps({"roof": roof, "refusals": refusals, "status": status}))
"""


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    script = tmp_path_factory.mktemp("roofline") / "toy.py"
    script.write_text(SCRIPT)
    return json.loads(run_ranks(2, script).stdout)


def place(cores, host="a", numa=0, **device):
    return Place(0, host, list(cores), 8, numa, device)


@pytest.mark.mpi
def test_every_kernel_copy_and_transfer_is_timed_on_its_slowest_rank(measured):
    ops = {op["name"]: op for op in measured["roof"]["ops"]}
    assert set(ops) == {"double", "to_host_send", "wait_recv", "to_device_recv", "look", "total"}
    assert (ops["double"]["flops"], ops["double"]["bytes"]) == (100, 1600)
    assert ops["look"]["flops"] is None
    assert all(op["seconds"] > 0 for op in ops.values())
    # Only rank 1 sleeps, and a sleep is never short. The stamps' cost takes at most half of it.
    assert ops["look"]["seconds"] >= 0.005


@pytest.mark.mpi
def test_the_roof_is_the_slowest_ranks_share_of_the_domains(measured):
    roof = measured["roof"]
    assert sorted(rank for domain in roof["domains"] for rank in domain["ranks"]) == [0, 1]
    for key in ("bandwidth", "memory_bandwidth", "flops"):
        assert 0 < 2 * roof[key] <= sum(domain[key] for domain in roof["domains"])
    assert roof["bandwidth"] >= roof["memory_bandwidth"]
    assert roof["working_set"] == 5 * 800 + 8
    assert "Measured on the cpu backend" in roof["method"]
    # It claims more traffic than any memory could give, so it is taken to be in a cache.
    assert roof["method"].endswith("MiB of total.")


@pytest.mark.mpi
def test_a_rank_with_no_memory_to_spare_does_not_end_the_run(measured):
    refusal = "On rank 1: the roofline cannot be measured. MemoryError: full"
    assert measured["refusals"] == [refusal] * 2
    assert measured["status"] == "ok"


def test_rates_count_the_work_of_every_thread(monkeypatch):
    # The clock jumps by 2 s, so each thread makes one call.
    def rate(load):
        clock = iter([0.0, *[2.0] * 3])
        monkeypatch.setattr("dse.measure.roofline.loads.perf_counter", clock.__next__)
        return load()

    with ThreadPoolExecutor(2) as pool:
        loads = CpuLoads(pool, 2)
        assert list(map(rate, loads.memory(32_000))) == [48_000 / 2, 32_000 / 2]
        assert list(map(rate, loads.arithmetic())) == [2 * (2 * 256**3) / 2]


def test_a_nearly_full_device_gets_a_smaller_array():
    def allocate(free):
        def within(nbytes):
            if nbytes > free:
                raise MemoryError
            return np.broadcast_to(0, nbytes)

        return allocate_at_most(512 * MIB, within).size

    assert [allocate(free * MIB) for free in (600, 100, 1)] == [512 * MIB, 64 * MIB, MIB]
    with pytest.raises(MemoryError):
        allocate(MIB - 1)


def test_ranks_split_the_cores_that_they_share():
    places = [place(range(6))] * 3 + [place([6, 7]), place(range(8), host="b")]
    assert [core_share(each, places) for each in places] == [2, 2, 2, 2, 8]


def test_domains_are_gpus_or_numa_nodes():
    bound = [place([0]), place([4], numa=1), place([1])]
    unbound = [place(range(8), "b", None), place([0], "b")]
    gpus = [place([0], "c", name="G", pci=pci) for pci in "xyx"]
    assert domains(bound + unbound + gpus) == {
        "a, NUMA node 0": [0, 2],
        "a, NUMA node 1": [1],
        "b, all NUMA nodes": [3, 4],
        "c, G x": [5, 7],
        "c, G y": [6],
    }

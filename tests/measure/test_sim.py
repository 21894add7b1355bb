"""The sim backend tells the truth, or says that it cannot."""

import json

import numpy as np
import pytest

import dse
from dse.core.record import Header, Record
from dse.core.trial import Trial
from dse.findings.floor import Roofline, measured_floor, modelled_floor
from dse.measure.sim import SimBench, guess_warnings
from dse.model.timeline.platform import Platform
from dse.model.timeline.platform_file import from_json, read_platform
from dse.model.timeline.prior import Prior
from dse.space.encoding import arrange
from dse.space.generated import GeneratedSpace
from tests import structures
from tests.plans import plan_without_mpi
from tests.program.building import nothing

NETWORK = Platform()["network_bandwidth"]


def planned(write, ranks=2):
    def program(comm):
        p = dse.Program("test")
        write(p, comm.rank)
        return p

    return plan_without_mpi(program, ranks, {})[0]


def swap(p, rank, size, name):
    out, into = p.input(f"x{name}", np.zeros(size, "u1")), p.buffer(f"y{name}", size, "u1")
    return p.exchange(out, into, to=1 - rank, source=1 - rank, name=name)


def two_sizes(sizes, same_name):
    def write(p, rank):
        for size in p.alternatives("size", sizes):
            name = "halo" if same_name else str(size)
            p.wait(*swap(p, rank, size, name))
            p.kernel(f"use {name}", nothing, bytes=50 * size)

    return planned(write).structure


def seconds(structure, platform, **made):
    return SimBench(structure, platform, 0).seconds(arrange(GeneratedSpace(structure, 1), made))


@pytest.mark.parametrize("sizes", [(8, 2_000_000), (2_000_000, 8)])
def test_a_name_changes_no_time(sizes):
    same, apart = two_sizes(sizes, True), two_sizes(sizes, False)
    times = {size: seconds(same, Platform(), size=size) for size in sizes}
    assert times == {size: seconds(apart, Platform(), size=size) for size in sizes}
    assert times[2_000_000] - times[8] == pytest.approx(2 * 2e6 / NETWORK, rel=0.05)


@pytest.mark.parametrize("sizes", [(8, 2_000_000), (2_000_000, 8)])
def test_a_fitted_platform_keeps_the_sizes_of_rivals_with_one_name(sizes):
    structure = two_sizes(sizes, True)
    prior = Prior(structure)
    fitted = from_json(prior.platform(np.zeros(prior.size), 3.0, "").to_json())
    for size in sizes:
        assert seconds(structure, fitted, size=size) == pytest.approx(
            3 * seconds(structure, Platform(), size=size), rel=0.01
        )


def on_ranks(write, ranks):
    """The time of the program as written, in milliseconds."""
    plan = planned(write, ranks)
    bench = SimBench(plan.structure, Platform(), 0, plan.wiring, ranks)
    return 1e3 * bench.seconds(arrange(GeneratedSpace(plan.structure, 1)))


def work(p, name, milliseconds):
    p.host(name, nothing, bytes=1e-3 * milliseconds * Platform()["host_bandwidth"])


@pytest.mark.parametrize(
    ("first", "second", "meeting", "milliseconds"),
    [
        ((1, 0), (0, 1), None, 1),
        ((1, 0), (0, 1), "pairs", 2),
        ((2, 0, 0, 0), (0, 0, 0, 3), "pairs", 3),  # Ranks 0 and 3 never wait for each other.
        ((2, 0, 0, 0), (0, 0, 0, 3), "all", 5),
        ((2, 0, 0, 0), (0, 0, 0, 3), "halves", 3),
    ],
)
def test_each_rank_does_its_own_work_and_waits_for_its_own_peers(
    first, second, meeting, milliseconds
):
    def program(comm):
        p, rank = dse.Program("uneven"), comm.rank
        half = comm.Split(rank // 2)
        for name, amounts in (("first", first), ("second", second)):
            work(p, name, amounts[rank])
            if meeting == "pairs":
                x, y = p.input(f"x{name}", np.zeros(1)), p.buffer(f"y{name}", 1)
                p.wait(*p.exchange(x, y, to=rank ^ 1, source=rank ^ 1, name=name))
            elif meeting:
                p.wait(p.barrier(name=name, comm=half if meeting == "halves" else None))
        return p

    plan = plan_without_mpi(program, len(first), {})[0]
    bench = SimBench(plan.structure, Platform(), 0, plan.wiring, len(first))
    written = arrange(GeneratedSpace(plan.structure, 1))
    assert 1e3 * bench.seconds(written) == pytest.approx(milliseconds, rel=0.02)


def test_ranks_in_a_pipeline_overlap_their_steps():
    def write(p, rank):
        work(p, "produce", rank == 0)
        x, y = p.inputs(x=np.zeros(1), y=np.zeros(1))
        p.wait(*p.exchange(x, y, to=None if rank else 1, source=0 if rank else None))
        work(p, "consume", rank == 1)

    assert on_ranks(write, 2) == pytest.approx(1, rel=0.02)


def test_a_kernel_with_no_size_is_priced_by_the_memory_that_it_touches():
    def negate(**size):
        def write(p, rank):
            x, y = p.input("x", np.ones(10**5)), p.buffer("y", 10**5)
            p.kernel("negate", nothing, reads=x, writes=y, **size)

        return on_ranks(write, 1)

    assert negate() == negate(bytes=16 * 10**5) > negate(bytes=0)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a." * 40_000 + "b = 1", "line 1: a key is nested more than 12 deep"),
        ("\n[" + '"a" . ' * 40_000 + "b]", "line 2: a key is nested more than 12 deep"),
        ("a = " + "[" * 40_000, "nested too deeply"),
        ("# " + "x" * 2**20, "over 1 MiB"),
    ],
    ids=["dotted", "table", "array", "long"],
)
def test_an_absurd_platform_file_is_refused(tmp_path, text, cause):
    (tmp_path / "node.toml").write_text(text)
    with pytest.raises(dse.InputError, match=cause):
        read_platform(tmp_path / "node.toml")


def test_guessed_kernels_and_unpriced_values_are_named():
    def write(p, rank):
        p.kernel("sized", nothing, bytes=8, args=(p.categorical("tile", [8, 16]),))
        p.kernel("unsized", {"a": nothing, "b": nothing})
        p.priority("sized")

    structure = planned(write).structure
    kernels, values = guess_warnings(structure, Platform())
    assert "7.7 µs" in kernels
    assert "or bytes=: unsized." in kernels
    assert "every value of tile, unsized, so" in values
    scales = {"sized": {"tile": {"8": 2.0}}, "unsized": {"unsized": {"b": 0.5}}}
    told = Platform(ops={"unsized": {"seconds": 1e-5}}, scales=scales)
    assert guess_warnings(structure, told) == []


@pytest.mark.parametrize(("count", "kind"), [(1, "chain"), (4, "network")])
def test_the_modelled_floor_counts_messages(count, kind):
    def write(p, rank):
        p.wait(*[each for n in range(count) for each in swap(p, rank, 2_000_000, str(n))])

    structure = planned(write).structure
    written, time = arrange(GeneratedSpace(structure, 1)), seconds(structure, Platform())
    floor = modelled_floor(structure, Platform(), 0, written, time)
    assert floor.binding.kind == kind
    assert count * 2e6 / NETWORK <= floor.binding.seconds <= time
    assert "the transfer of post_send_0 and post_recv_0" in floor.binding.ops


def test_the_measured_floor_counts_messages():
    structure = structures.spmv()
    trial = Trial(arrange(GeneratedSpace(structure, 1)), seconds=100)
    alone = {"pack": 1, "y_local": 20, "y_remote": 2, "y_sum": 4, "wait_send": 30}
    roof = Roofline(1, 1, "", (), 0, (), alone)
    bound = measured_floor(Record(Header(structure, "cpu", 1), [trial]), roof, 100).binding
    assert bound.seconds == 37
    assert bound.ops[2:] == (
        "the transfer of post_send and post_recv",
        "wait_recv",
        "y_remote",
        "y_sum",
    )


def test_a_name_changes_no_noise():
    def measured(name):
        structure = planned(lambda p, rank: p.wait(*swap(p, rank, 8, name))).structure
        return SimBench(structure, Platform(), 0).measure(arrange(GeneratedSpace(structure, 1)))

    assert measured("east").seconds == measured("west").seconds


def apart(comm):
    p = dse.Program("apart")
    size = 10**6 * comm.rank
    p.kernel("solve", nothing, bytes=4e8 * (1 - comm.rank))
    p.copy("save", p.input("x", np.ones(size)), p.buffer("y", size, host=True))
    return p


def test_ops_that_no_rank_has_both_of_gain_nothing_by_overlapping(tmp_path):
    dse.explore(apart, backend="sim", strategy="exhaustive", out=tmp_path / "run")
    lines = map(json.loads, (tmp_path / "run" / "trials.jsonl").read_text().splitlines())
    times = [line["seconds"] for line in lines if line["kind"] == "trial"]
    assert len(times) > 4
    assert max(times) < 1.05 * min(times)


def test_a_resume_keeps_the_costs_that_the_run_began_with(tmp_path):
    def explore(name, budget):
        dse.explore(apart, backend="sim", strategy="exhaustive", budget=budget, out=tmp_path / name)
        lines = map(json.loads, (tmp_path / name / "trials.jsonl").read_text().splitlines())
        return [line["seconds"] for line in lines if line["kind"] == "trial"][-1]

    explore("slower", 1)
    header = json.loads((tmp_path / "slower" / "run.json").read_text())
    header["platform"]["launch"] = 1.0
    (tmp_path / "slower" / "run.json").write_text(json.dumps(header))
    assert explore("slower", 2) > 1.0

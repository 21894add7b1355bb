"""The sim backend tells the truth, or says that it cannot."""

import numpy as np
import pytest

import dse
from dse.core.record import Header, Record
from dse.core.trial import Trial
from dse.findings.floor import Roofline, measured_floor, modelled_floor
from dse.measure.sim import SimBench, guess_warnings, rank_warnings
from dse.model.timeline.platform import Platform
from dse.model.timeline.platform_file import from_json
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


@pytest.mark.parametrize(
    ("first", "second", "message", "warning"),
    [
        ((1e9, 0), (0, 1e9), (0, 0), "2.00 times the work of the busiest rank"),
        ((1e8, 0, 0, 0), (0, 0, 0, 0), (0, 0, 1e6, 1e6), "most of the excess in wait_send"),
        ((1e9, 0), (1e9, 1e8), (8, 8), None),  # One rank is the largest in everything.
        ((1e9, 0.98e9), (0.98e9, 1e9), (8, 8), None),
    ],
)
def test_ranks_that_differ_too_much_are_warned_of(first, second, message, warning):
    def write(p, rank):
        for uneven in p.alternatives("uneven", [False, True]):
            p.kernel("first", nothing, bytes=first[rank] * uneven)
            p.kernel("second", nothing, bytes=second[rank] * uneven)
            out = p.input("x", np.zeros(int(message[rank]) * uneven, "u1"))
            p.wait(*p.exchange(out, p.buffer("y", out.size, "u1"), to=rank ^ 1, source=rank ^ 1))

    plan = planned(write, len(first))
    found = rank_warnings(plan.structure, plan.of_ranks, Platform())
    assert [warning in text for text in found] == [True] * (warning is not None)


def test_guessed_kernels_and_unpriced_values_are_named():
    def write(p, rank):
        p.kernel("sized", nothing, bytes=8, args=(p.categorical("tile", [8, 16]),))
        p.kernel("unsized", {"a": nothing, "b": nothing})
        p.priority("sized")

    structure = planned(write).structure
    kernels, values = guess_warnings(structure, Platform())
    assert "8 µs" in kernels
    assert "whatever its size: unsized." in kernels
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


def test_a_simulated_run_says_that_its_ranks_differ(tmp_path):
    def program(comm):
        p = dse.Program("uneven")
        table = p.input("table", np.zeros(10**6))
        rows = p.buffer("rows", table.size * comm.rank)
        p.wait(p.get(table, rows, 0 if comm.rank else None))
        p.kernel("work", nothing, bytes=4e8 * (1 - comm.rank))
        return p

    dse.explore(program, backend="sim", strategy="random", budget=2, out=tmp_path / "run")
    assert "The ranks differ too much" in (tmp_path / "run" / "report.txt").read_text()

"""Which pieces a kernel with a Range is offered in, and what they depend on."""

import networkx as nx
import numpy as np
import pytest

import dse
from dse.core.structure import DELETED, IN_PIECES, WHOLE
from dse.model.timeline.platform import Platform
from dse.model.timeline.tasks import Quantity
from dse.program.planning.plan import finish
from dse.space.encoding import arrange
from tests.measure.benches import open_bench, verdict
from tests.plans import structure_of
from tests.program.building import nothing

N = 20


def fields(p, *names, rows=N + 2):
    rng = np.random.default_rng(0)
    return [p.input(name, rng.random((rows, 3))) for name in names]


def smooth(new, old, start, stop):
    new[start:stop] = (old[start - 1 : stop - 1] + old[start + 1 : stop + 1]) / 2


def sweep(p, name, new, old, *more, rows=None, kernel=smooth, **options):
    rows = rows or dse.Range(1, new.shape[0] - 1)
    given = dse.writes(new, rows), dse.reads(old, rows.widened(1)), rows.start, rows.stop
    p.kernel(name, kernel, args=(*given, *more), **options)


def exchange(p, field, peer=0, depth=1):
    end = field.shape[0] - 1
    top, below = field.part("top", np.s_[1 : 1 + depth]), field.part("below", np.s_[end:])
    bottom, above = field.part("bottom", np.s_[end - 1 : end]), field.part("above", np.s_[:1])
    landing = below if depth == 1 else p.buffer("deep", top.shape)
    p.exchange(top, landing, to=peer, source=peer, name="up", blocking=True)
    p.exchange(bottom, above, to=peer, source=peer, name="down", blocking=True)


def cut(structure):
    return structure.complete({each.name: IN_PIECES for each in structure.decisions if each.cuts})


def pieces(structure):
    return [(op.name, op.rows) for op in structure.ops if op.piece_of]


def reached(structure, op):
    return nx.descendants(structure.graph(cut(structure)), op)


def test_the_rows_that_are_sent_come_first(p):
    new, old = fields(p, "new", "old")
    sweep(p, "sweep", new, old, dse.atomic(p.input("norm", np.zeros(1))), bytes=2000)
    exchange(p, new)
    structure = finish(p).structure
    assert pieces(structure) == [
        ("sweep.first", (1, 2)),
        ("sweep.last", (N, N + 1)),
        ("sweep.inner", (2, N)),
    ]
    assert [op.bytes for op in structure.ops if op.piece_of] == [100, 100, 1800]
    assert "sweep" in {op.name for op in structure.active_ops(structure.complete())}
    assert not reached(structure, "sweep.inner")
    assert "post_send_up" in reached(structure, "sweep.first") - reached(structure, "sweep.last")


@pytest.mark.parametrize("staging", ["none", "all"])
def test_the_rows_that_wait_for_a_message_come_last(p, staging):
    new, old = fields(p, "new", "old")
    exchange(p, old)
    sweep(p, "sweep", new, old)
    structure = finish(p, staging).structure
    assert [name for name, _ in pieces(structure)] == ["sweep.inner", "sweep.first", "sweep.last"]
    assert reached(structure, "wait_recv_up") & set(dict(pieces(structure))) == {"sweep.last"}


def test_rows_are_followed_through_packing_and_copies(p):
    new, old = fields(p, "new", "old")
    packed, out, into = p.buffer("packed", 9), *(p.buffer(n, 9, host=True) for n in "ab")
    sweep(p, "sweep", new, old)
    p.kernel("pack", nothing, args=(dse.reads(new, np.s_[1:4]), dse.writes(packed)))
    p.copy("fetch", packed, out)
    p.wait(*p.exchange(out, into, to=0, source=0))
    assert pieces(finish(p).structure) == [("sweep.first", (1, 4)), ("sweep.inner", (4, N + 1))]


def test_a_pack_may_have_a_range_of_its_own(p):
    new, old, packed = fields(p, "new", "old", "packed")
    sweep(p, "sweep", new, old)
    for row in (1, N):
        rows, index = dse.Range(row, row + 1), np.s_[row : row + 1]
        given = dse.reads(new, rows), dse.writes(packed, rows), rows.start, rows.stop
        p.kernel(f"pack_{row}", nothing, args=given)
        out, into = packed.part(str(row), index), p.buffer(f"into_{row}", (1, 3))
        p.wait(*p.exchange(out, into, to=0, source=0, name=str(row)))
    assert [rows for _, rows in pieces(finish(p).structure)] == [(1, 2), (N, N + 1), (2, N)]


def test_each_stencil_on_the_way_adds_a_row_until_the_next_exchange(p):
    a, b, c = fields(p, "a", "b", "c")
    for _ in p.iterations(3):
        exchange(p, a)
        sweep(p, "flux", b, a)
        sweep(p, "update", c, b)
        a, c = c, a
    structure = finish(p).structure
    assert [each.name for each in structure.decisions] == ["launch of flux", "launch of update"]
    found = dict(pieces(structure))
    assert found["flux.first@2"] == (1, 2)
    assert found["update.first@0"] == found["update.first@2"] == (1, 3)


def uneven(comm, rows: int = 10):
    p = dse.Program("uneven")
    new, old = fields(p, "new", "old", rows=rows + 5 * comm.rank)
    sweep(p, "sweep", new, old)
    depth = 1 + 2 * comm.rank
    out, into = new.part("top", np.s_[1 : 1 + depth]), p.buffer("into", (4 - depth, 3))
    p.wait(*p.exchange(out, into, to=1 - comm.rank, source=1 - comm.rank))
    return p


def test_all_ranks_cut_as_deep_as_any_needs_or_none_does():
    assert pieces(structure_of(uneven, 2, {})) == [("sweep.first", (1, 4)), ("sweep.inner", (4, 9))]
    assert not structure_of(uneven, 2, {"rows": 5}).decisions


def no_message(p, new, old):
    sweep(p, "sweep", new, old)


def all_is_sent(p, new, old):
    sweep(p, "sweep", new, old)
    p.wait(*p.exchange(new, old, to=0, source=0))


def not_told_its_rows(p, new, old):
    p.kernel("sweep", nothing, args=(dse.writes(new, dse.Range(1, N + 1)), dse.reads(old)))
    exchange(p, new)


def pieces_would_overwrite_each_other(p, new, old):
    sweep(p, "sweep", new, old, dse.writes(p.buffer("sum", 1)))
    exchange(p, new)


def a_name_is_taken(p, new, old):
    sweep(p, "sweep", new, old)
    exchange(p, new)
    p.kernel("sweep.inner", nothing)


@pytest.mark.parametrize(
    "write",
    [
        no_message,
        all_is_sent,
        not_told_its_rows,
        pieces_would_overwrite_each_other,
        a_name_is_taken,
    ],
)
def test_no_cut_is_offered(p, write):
    write(p, *fields(p, "new", "old"))
    assert not finish(p).structure.decisions


def test_an_in_place_stencil_is_cut_only_where_answers_are_checked(p):
    [field], rows = fields(p, "field"), dse.Range(1, N + 1)
    given = dse.updates(field, rows), dse.reads(field, rows.widened(1)), rows.start, rows.stop
    p.kernel("relax", nothing, args=given)
    exchange(p, field)
    assert pieces(finish(p).structure)
    assert not pieces(finish(p, checked=False).structure)


def test_an_in_place_stencil_of_integers_stays_whole(p):
    cells, rows = p.input("cells", np.zeros((N + 2, 4), int)), dse.Range(1, N + 1)
    given = dse.updates(cells, rows), dse.reads(cells, rows.widened(1)), rows.start, rows.stop
    p.kernel("live", nothing, args=given)
    exchange(p, cells)
    assert not pieces(finish(p).structure)


def test_pieces_share_the_time_that_a_platform_states_for_their_kernel(p):
    new, old = fields(p, "new", "old")
    sweep(p, "sweep", new, old)
    exchange(p, new)
    platform = Platform(settings={"least_kernel": 1.0}, ops={"sweep": {"seconds": 21.0}})
    ops = [op for op in finish(p).structure.ops if op.rows]
    assert [platform.value(Quantity("seconds", op)) for op in ops] == [21, 2, 2, 19]


def test_a_cut_makes_no_input_one_that_steps_carry(p):
    new, old = fields(p, "new", "old")
    sweep(p, "sweep", new, old)
    exchange(p, new)
    p.kernel("scale", nothing, args=(dse.updates(new, np.s_[1 : N + 1]),))
    plan = finish(p)
    assert plan.carried((("launch of sweep", WHOLE),)) == []
    assert plan.carried((("launch of sweep", IN_PIECES),)) == []


def test_orders_pins_and_priorities_hold_for_every_piece(p, x):
    new, old = fields(p, "new", "old")
    p.kernel("other", nothing, reads=x)
    sweep(p, "sweep", new, old)
    exchange(p, new)
    p.order("other", "sweep")
    p.pin("sweep", stream=1)
    p.priority("sweep")
    structure = finish(p).structure
    assert reached(structure, "other") >= set(dict(pieces(structure)))
    found = {(op.pin, op.priority) for op in structure.ops if op.piece_of}
    assert found == {(1, "priority of sweep")}


def test_a_sync_holds_every_piece_until_it_is_deleted(p):
    new, old = fields(p, "new", "old")
    sweep(p, "sweep", new, old)
    p.synchronize()
    exchange(p, new)
    structure = finish(p).structure
    assert "post_send_up" in reached(structure, "sweep.inner")
    assert not structure.graph(cut(structure) | {"sync": DELETED}).succ["sweep.inner"]


def from_the_top(new, old, start, stop):
    new[start:stop] = old[start:stop].cumsum(axis=0)


@pytest.mark.parametrize("executor", ["native", "python"])
@pytest.mark.parametrize(("kernel", "is_right"), [(smooth, True), (from_the_top, False)])
def test_pieces_are_checked_against_the_whole(p, executor, kernel, is_right):
    new, old = fields(p, "new", "old")
    sweep(p, "sweep", new, old, kernel=kernel)
    exchange(p, new)
    with open_bench(executor, p) as (bench, space):
        assert verdict(bench, arrange(space)) == ""
        schedule = arrange(space, cut(space.structure))
        assert "sweep.inner" in schedule.order
        assert (verdict(bench, schedule) == "") == is_right


def restarting(comm):
    p = dse.Program("restarting")
    new, old = fields(p, "new", "old")
    sweep(p, "sweep", new, old, kernel=from_the_top)
    exchange(p, new)
    return p


@pytest.mark.mpi
@pytest.mark.slow
def test_a_kernel_that_is_wrong_in_pieces_stays_whole(tmp_path):
    flags = {"backend": "cpu", "strategy": "random", "budget": 8, "progress": "none"}
    run = dse.explore(restarting, out=tmp_path, **flags)
    outcomes = {(row["schedule"].decisions["launch of sweep"], row["status"]) for row in run.trials}
    assert outcomes == {(WHOLE, "ok"), (IN_PIECES, "wrong")}
    assert run.best.decisions["launch of sweep"] == WHOLE


def slivers(p):
    return {op.name: dict(op.slivers) for op in finish(p).structure.ops if op.slivers}


def test_a_kernel_with_no_range_knows_the_slivers_that_are_sent(p):
    new, old = fields(p, "new", "old")
    p.kernel("sweep", nothing, reads=old, writes=new.part("inside", np.s_[1:-1]))
    exchange(p, new)
    assert slivers(p) == {"sweep": {"post_send_up": 1 / N, "post_send_down": 1 / N}}


def test_a_sliver_is_found_behind_a_kernel_that_unpacks_it(p):
    new, old = fields(p, "new", "old")
    out, into = p.input("out", np.ones(3)), p.buffer("into", 3)
    p.wait(*p.exchange(out, into, to=0, source=0))
    p.kernel("unpack", nothing, reads=into, updates=old)
    p.kernel("sweep", nothing, reads=old, writes=new)
    assert slivers(p) == {"sweep": {"unpack": 1 / (N + 2)}}


def uncut(comm, sent: int):
    p = dse.Program("uncut")
    old, new = p.input("old", np.ones((64, 1))), p.buffer("new", (66, 10**5))
    p.kernel("sweep", nothing, reads=old, writes=new, bytes=1e8, at="solver.cu:40")
    out, into = new.part("out", np.s_[:sent]), new.part("in", np.s_[66 - sent :])
    p.exchange(out, into, to=1 - comm.rank, source=1 - comm.rank, blocking=True)
    return p


@pytest.mark.slow
@pytest.mark.parametrize(("sent", "is_named"), [(1, True), (33, False)])
def test_the_report_names_a_cut_that_it_could_not_try(tmp_path, sent, is_named):
    run = dse.explore(uncut, {"sent": sent}, backend="sim", budget=8, out=tmp_path, progress="none")
    text = " ".join(run.report(full=True).split())
    assert ("only 3.0% of the cells of sweep (solver.cu:40)" in text) == is_named
    assert ("the floor would fall" in text) == is_named
    assert ("Stop reordering" in text) != is_named
    assert ("dse.Range" in run.report()) == is_named

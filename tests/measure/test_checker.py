"""What passes for the right answer, and what is said of the rest."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import dse
from dse import mpi
from dse.measure.checking.checks import Checks
from dse.program.planning.plan import finish
from dse.space.encoding import arrange
from tests.execute.cuda.devices import DEVICES, outcomes
from tests.jobs import run_ranks
from tests.measure.benches import open_bench, verdict

pytestmark = pytest.mark.mpi
RNG = np.random.default_rng(0)


def double(x, y):
    np.multiply(x, 2, out=y)


def first_row(x, y):
    np.multiply(x[0], 2, out=y[0])


def verdicts(program, name, *values, executor="python"):
    with open_bench(executor, program) as (bench, space):
        return [verdict(bench, arrange(space, {name: value})) for value in values]


def rivals(x, whole, rival, shape=None, dtype=None, **expected):
    p = dse.Program("rivals")
    y = p.buffer("y", x.shape if shape is None else shape, dtype or x.dtype)
    p.kernel("op", {"whole": whole, "rival": rival}, reads=p.input("x", x), writes=y)
    if expected:
        p.expect(y, **expected)
    return p


def verdict_on_rival(*arguments, **options):
    rival, whole = verdicts(rivals(*arguments, **options), "op", "rival", "whole")
    assert whole == ""
    return rival


@pytest.mark.parametrize("dtype", [float, int])
@pytest.mark.parametrize("declared", ["the row", "a named part", "all"])
def test_reading_one_row_hides_none_of_the_others(declared, dtype):
    p = dse.Program("row")
    u = p.input("u", np.arange(100, dtype=dtype).reshape(20, 5))
    v, out = p.buffer("v", (20, 5), dtype), p.buffer("out", 5, dtype)
    p.kernel("op", {"whole": double, "rival": first_row}, reads=u, writes=v)
    read = {"the row": v.part("row", slice(1)), "a named part": v.part("row"), "all": v}[declared]
    p.kernel("pack", lambda v, out: np.copyto(out, v[0]), reads=read, writes=out)
    rival, whole = verdicts(p, "op", "rival", "whole")
    assert "'v'" in rival and "95" in rival and whole == ""


@pytest.mark.parametrize("executor", ["native", pytest.param("python", marks=pytest.mark.slow)])
def test_no_transfer_hides_what_a_rival_skips_on_one_rank(executor):
    found = json.loads(run_ranks(2, Path(__file__).with_name("job_rivals.py"), executor).stdout)
    assert len(found) == 12
    assert {n: each for n, each in found.items() if "differs" not in each[0] or each[1]} == {}


def test_an_alternative_must_leave_the_results_but_may_use_scratch_in_its_own_way():
    p = dse.Program("ways")
    x, (y, z, scratch) = p.input("x", np.arange(8.0)), p.buffers(y=8, z=8, scratch=16)
    for way in p.alternatives("way", ["written", "elsewhere", "fused", "half", "no z"]):
        place = scratch.part(way, slice(8, 16) if way == "elsewhere" else slice(8))
        if way in ("written", "elsewhere"):
            p.copy("stage", x, place)
        if way == "half":
            p.kernel("y", double, reads=x.part("a", slice(4)), writes=y.part("a", slice(4)))
        else:
            p.kernel("y", double, reads=place if way in ("written", "elsewhere") else x, writes=y)
        if way != "no z":
            p.kernel("z", np.negative, reads=x, writes=z)
    *right, half, no_z = verdicts(p, "way", "written", "elsewhere", "fused", "half", "no z")
    assert right == [""] * 3
    assert "'y' differs in 4 of 8" in half and "'z' differs in 8 of 8" in no_z


@pytest.mark.parametrize("read", [False, True])
def test_a_buffer_that_only_an_alternative_has_is_checked_against_its_first_kernel(read):
    p = dse.Program("own")
    x, y = p.input("x", RNG.random((9, 4))), p.buffer("y", (1, 4))
    for way in p.alternatives("way", ["direct", "staged"]):
        if way == "staged":
            v = p.buffer("v", x.shape)
            kernels = {"whole": double, "rival": first_row, "sum": lambda x, v: np.add(x, x, v)}
            p.kernel("op", kernels, reads=x, writes=v)
        if way == "staged" and read:
            p.copy("y", v.part("row", slice(1)), y)
        else:
            p.kernel("y", first_row, reads=x, writes=y)
    with open_bench("python", p) as (bench, space):
        tried = (arrange(space, {"way": "staged", "op": op}) for op in ("rival", "sum", "whole"))
        rival, *right = (verdict(bench, schedule) for schedule in tried)
    assert "'v' differs in 32 of 36" in rival and right == ["", ""]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_small_step_may_be_reordered_but_not_skipped(dtype):
    def step(order, rows=slice(None)):
        def kernel(terms, w):
            for term in terms[order]:
                w[rows] -= term[rows]

        return kernel

    terms = RNG.uniform(0.01, 0.02, (10, 100)) * np.finfo(dtype).eps ** 0.5
    p, ahead = dse.Program("step"), slice(None)
    terms, w = p.inputs(terms=terms.astype(dtype), w=1 + RNG.random(100, dtype))
    ways = {
        "whole": step(ahead),
        "back": step(slice(None, None, -1)),
        "short": step(ahead, slice(99)),
    }
    p.kernel("op", ways, reads=terms, updates=w)
    back, short = verdicts(p, "op", "back", "short")
    assert back == "" and "'w' differs in 1 of 100" in short


def idle(*_):
    pass


@pytest.mark.parametrize("declare", ["input", "borrow"])
@pytest.mark.parametrize("dtype", [float, np.int32])
@pytest.mark.parametrize("rival", [idle, first_row])
def test_no_rival_passes_because_the_answer_was_there(declare, dtype, rival):
    p, x = dse.Program("done"), np.arange(36, dtype=dtype).reshape(9, 4)
    y = getattr(p, declare)("y", 2 * x)
    ways = {"whole": double, "rival": rival, "sum": lambda x, y: np.add(x, x, out=y)}
    p.kernel("op", ways, reads=p.input("x", x), writes=y)
    p.expect(y, 2 * x)
    rival, *right = verdicts(p, "op", "rival", "sum", "whole")
    assert "'y' differs" in rival and right == ["", ""]


@pytest.mark.parametrize("then", ["nothing", "an update", "an overwrite"])
def test_a_rival_that_does_not_clear_zeros_is_wrong_whatever_follows(then):
    p = dse.Program("clear")
    y, z = p.input("y", np.zeros(4)), p.buffer("z", 4)
    p.kernel("clear", {"whole": lambda y: y.fill(0), "rival": idle}, writes=y)
    if then == "an update":
        p.kernel("add", lambda y: np.add(y, 3, out=y), updates=y)
    if then == "an overwrite":
        p.kernel("sign", lambda y, z: np.copyto(z, y >= 0), reads=y, writes=z)
        p.kernel("fill", lambda y: y.fill(5), writes=y)
    rival, whole = verdicts(p, "clear", "rival", "whole")
    assert "'y' differs in 4 of 4" in rival and whole == ""


@pytest.mark.parametrize(("first", "step"), [(0.0, 0.0), (7, 0), (7.0, 0.0)])
def test_an_update_that_happens_to_change_nothing_excuses_no_rival(first, step):
    def update(x, y):
        y[:] = np.maximum(y, first) + x

    p = dse.Program("still")
    x, y = p.inputs(x=np.full(4, step), y=np.full(4, first))
    p.kernel("op", {"whole": update, "rival": idle, "twin": update}, reads=x, updates=y)
    rival, twin = verdicts(p, "op", "rival", "twin")
    assert "'y' differs" in rival and twin == ""


def test_a_rival_of_an_op_that_never_has_work_is_not_passed():
    p = dse.Program("idle")
    ways = {"whole": lambda y: np.abs(y, out=y), "rival": idle}
    p.kernel("op", ways, updates=p.input("y", np.arange(1.0, 5)))
    with open_bench("python", p) as (bench, space):
        assert bench.measure(arrange(space)).status == "ok"
        trial = bench.measure(arrange(space, {"op": "rival"}))
    assert trial.status == "failed" and "'rival' of op changes nothing" in trial.message


def test_a_boundary_that_no_kernel_writes_keeps_the_users_values():
    def inner(x, y):
        y[1:-1] = 2 * x[1:-1]

    def with_boundary(x, y):
        inner(x, y)
        y[0] = y[-1] = 9

    p = dse.Program("boundary")
    x, y = p.inputs(x=np.arange(6.0), y=np.full(6, 9.0))
    p.kernel("op", {"inner": inner, "all": with_boundary}, reads=x, writes=y)
    assert verdicts(p, "op", "all", "inner") == ["", ""]


def with_norm(between, word=False):
    """The two forms of `step` leave different values in y, of the same norm."""
    p = dse.Program("norm")
    x, (y, z, norm) = p.input("x", np.arange(1.0, 9)), p.buffers(y=8, z=8, norm=1)
    ways = {"whole": double, "rival": lambda x, y: double(x[::-1], y)}
    if between == "alternatives":
        for way in p.alternatives("step", ways):
            p.kernel(way, ways[way], reads=x, writes=y)
    else:
        p.kernel("step", ways, reads=x, writes=y)
    p.kernel("norm", lambda y, norm: norm.fill(y @ y), reads=y, writes=norm)
    if between == "rivals, overwritten":
        p.kernel("reuse", np.negative, reads=x, writes=y)
    p.kernel("other", np.negative, reads=x, writes=z)
    p.expect(z, -np.arange(1.0, 9))
    if word:
        p.workspace(y)
    return p


@pytest.mark.parametrize("between", ["rivals", "alternatives", "rivals, overwritten"])
def test_neither_a_reader_nor_an_expect_hides_a_buffer_but_the_users_word_does(between):
    rival, whole = verdicts(with_norm(between), "step", "rival", "whole")
    assert "'y' differs in 8 of 8" in rival and "workspace()" in rival and whole == ""
    assert verdicts(with_norm(between, word=True), "step", "rival", "whole") == ["", ""]


def test_an_expect_of_a_part_leaves_the_rest_checked():
    p, x = dse.Program("part"), RNG.random((9, 4))
    y = p.buffer("y", x.shape)
    p.kernel("op", {"whole": double, "rival": first_row}, reads=p.input("x", x), writes=y)
    p.expect(y.part("row", slice(1)), 2 * x[:1])
    assert "'y' differs in 32 of 36" in verdicts(p, "op", "rival")[0]


def test_the_summary_names_what_is_compared_with_what():
    plan = finish(with_norm("rivals", word=True))
    summary = Checks(plan).summary(mpi.api().COMM_SELF)
    assert "z against the given reference; norm against the program as written" in summary
    assert summary.endswith("Workspace, not compared: y.")


def test_the_applications_own_result_may_be_both_the_memory_and_the_reference():
    p, x = dse.Program("own"), RNG.random((9, 4))
    y = p.borrow("y", result := 2 * x, scratch=True)
    p.kernel("op", {"whole": double, "rival": first_row}, reads=p.input("x", x), writes=y)
    p.expect(y, result)
    rival, whole = verdicts(p, "op", "rival", "whole")
    assert "32 of 36" in rival and whole == ""


def test_the_imaginary_part_must_be_written_too():
    def real_only(x, y):
        y.real = 2 * x.real

    assert "4 of 4 places (4 NaN" in verdict_on_rival(np.ones(4, complex), double, real_only)


def test_huge_values_that_no_input_moves_do_not_excuse_the_others():
    def spread(x, y):
        y[:] = x * np.where(x < 3, 1, 1e20)

    def rival(x, y):
        spread(x, y)
        y[0] += 1e-3

    assert "1 of 99" in verdict_on_rival(np.arange(1, 100), spread, rival, 99, float)


@pytest.mark.parametrize("huge_columns", [1, 32, 63])
@pytest.mark.parametrize("factor", [0, 1 + 1e-6])
def test_huge_values_do_not_excuse_the_others(huge_columns, factor):
    x = 1 + RNG.random((64, 64))
    x[:, :huge_columns] = 1e20

    def masked(x, y):
        y[...] = np.where(x == 1e20, 1e20, 2 * x)

    def rival(x, y):
        masked(x, y)
        y[5, -1] *= factor

    assert "'y' differs in 1 of" in verdict_on_rival(x, masked, rival)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("cancelled", [0, 1, 100, 200])
def test_a_sum_may_be_reordered_but_not_lose_a_term(dtype, cancelled):
    x = RNG.standard_normal((200, 500))
    x[:cancelled] -= x[:cancelled].mean(axis=1, keepdims=True)
    x = x.astype(dtype)

    def pairwise(x, y):
        x.sum(axis=1, out=y)

    def backwards(x, y):
        y[:] = x[:, ::-1].cumsum(axis=1)[:, -1]

    assert verdict_on_rival(x, pairwise, backwards, 200) == ""
    assert "differs" in verdict_on_rival(x, pairwise, lambda x, y: pairwise(x[:, 1:], y), 200)


@pytest.mark.parametrize("others", [np.zeros(50), np.arange(1.0, 3)])
@pytest.mark.parametrize("dtype", [float, int])
def test_a_fill_value_excuses_neither_zeros_nor_cells_that_no_input_moves(others, dtype):
    def filled(extra):
        def kernel(x, y):
            y[:] = 1e20
            y[: others.size] = x + extra

        return kernel

    found = verdict_on_rival(others.astype(dtype), filled(0), filled(1e-3), 100, float)
    assert f"differs in {others.size} of 100" in found


def test_a_fill_value_that_is_masked_out_excuses_nothing():
    x, fill = 1 + RNG.random(10_000, np.float32), np.float32(1e20)
    x[7] = fill

    def mean(factor):
        return lambda x, y: y.fill(np.where(x == fill, 0, x).mean() * factor)

    assert "differs" in verdict_on_rival(x, mean(1), mean(1.01), 1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1, 200_000), (100, 2_000)])
def test_long_sums_of_large_products_may_cancel_in_any_order(dtype, shape):
    half = RNG.uniform(1e6, 2e6, shape)
    x = np.hstack([half, -half[:, ::-1]]).astype(dtype)

    def pairwise(x, y):
        (x * abs(x)).sum(axis=1, out=y)

    def serial(x, y):
        y[:] = (x * abs(x)).cumsum(axis=1)[:, -1]

    assert verdict_on_rival(x, pairwise, serial, shape[0]) == ""
    assert "differs" in verdict_on_rival(x, pairwise, lambda x, y: serial(x[:, 9:], y), shape[0])


def test_a_nudged_position_stays_inside_the_domain():
    seen = []

    def look(x, y):
        seen.append(x.max())
        y[:] = x

    x = np.linspace(0.5, np.nextafter(1, 0), 20)
    assert "differs" in verdict_on_rival(x, look, double)
    assert len(set(seen)) > 1 and max(seen) < 1


def test_a_jump_at_the_inputs_widens_no_tolerance():
    def steps(x, y):
        y[:] = np.where(x > 3, 2.0, 1.0)

    def rival(x, y):
        steps(x, y)
        y[3] += 1e-6

    assert "at [3]" in verdict_on_rival(np.arange(8.0), steps, rival)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
@pytest.mark.parametrize(
    "expected",
    [
        {},
        {"rtol": 0, "atol": 0},
        {"reference": 2.0**62},
        {"reference": np.uint64(2**62)},
        {"atol": 0.5},
    ],
)
def test_integers_compare_exactly_at_any_size(dtype, expected):
    def one_more(x, y):
        y[:] = x + dtype(1)

    x = np.full(4, 2**62, dtype)
    assert "4 of 4" in verdict_on_rival(x, np.positive, one_more, **expected)


@pytest.mark.parametrize("value", [True, np.int8(42)])
def test_a_skipped_cell_cannot_pass_by_equalling_the_poison(value):
    def copy(x, y):
        y[:] = x

    found = verdict_on_rival(np.full(4, value), copy, lambda x, y: copy(x[1:], y[1:]))
    assert "1 of 4 places (1 perhaps never written)" in found


@pytest.mark.parametrize("dtype", [np.float64, np.int32])
@pytest.mark.parametrize("stated", [True, False])
def test_cells_that_nothing_writes_are_counted(dtype, stated):
    options = {"rtol": None} if stated else {}
    program = rivals(np.ones((100, 32), dtype), first_row, first_row, **options)
    with open_bench("python", program) as (bench, space):
        trial = bench.measure(arrange(space))
    assert trial.status == "ok"
    assert "3,168 of the 3,200 checked cells of 'y' are NaN or never written" in trial.message


@pytest.mark.parametrize("stated", [True, False])
def test_a_cell_must_be_written_even_if_its_answer_is_nan(stated):
    x = np.array([1, np.nan, 3])
    options = {"reference": 2 * x} if stated else {}
    found = verdict_on_rival(x, double, lambda x, y: double(x[::2], y[::2]), **options)
    assert "1 of 3 places (1 perhaps never written)" in found


def test_cells_that_no_op_claims_are_no_cause_for_a_warning():
    p = dse.Program("ghosts")
    inner = p.buffer("y", 6).part("inner", slice(1, 5))
    p.kernel("op", double, reads=p.input("x", np.ones(4)), writes=inner)
    with open_bench("python", p) as (bench, space):
        trial = bench.measure(arrange(space))
    assert (trial.status, trial.message) == ("ok", "")


def test_records_compare_field_by_field():
    x = np.ones(5, np.dtype([("id", "i1"), ("place", "f8", 3)], align=True))

    def moved(by):
        def kernel(x, y):
            y["id"], y["place"] = x["id"], x["place"] + by

        return kernel

    assert verdict_on_rival(x, moved(0), moved(1e-14)) == ""
    assert "'y.place' differs in 15 of 15" in verdict_on_rival(x, moved(0), moved(1e-3))


SPOILERS = {
    "scaled": lambda x: np.multiply(x, 2, out=x),
    "sorted": lambda x: x.sort(),
    "two signs": lambda x: np.negative(x[:2], out=x[:2]),
    "one bit": lambda x: x.__setitem__(7, np.nextafter(x[7], 2)),
}


@pytest.mark.parametrize("executor", ["native", "python"])
@pytest.mark.parametrize("read", ["an input", "scratch", "an input that changes later"])
@pytest.mark.parametrize("spoiler", SPOILERS)
def test_an_op_that_changes_what_it_reads_is_named_and_blames_nobody(spoiler, read, executor):
    def spoils(x, y):
        double(x, y)
        SPOILERS[spoiler](x)

    mine = np.random.default_rng(0).random(50)
    p = dse.Program("spoils")
    x, y = p.input("given" if read == "scratch" else "x", mine), p.buffer("y", 50)
    if read == "scratch":
        p.copy("stage", x, x := p.buffer("x", 50))
    p.kernel("bystander", double, reads=x, writes=p.buffer("z", 50))
    p.kernel("op", {"whole": double, "rival": spoils}, reads=x, writes=y)
    if read == "an input that changes later":
        p.kernel("clear", lambda x: x.fill(0), writes=x)
    found = verdicts(p, "op", "rival", "whole", "rival", "whole", executor=executor)
    assert found[0] == found[2] and found[1] == found[3] == ""
    assert found[0].startswith("On rank 0: op (test_checker.py:") and "changed 'x'" in found[0]
    assert (mine == np.random.default_rng(0).random(50)).all()


@pytest.mark.parametrize("stated", [False, True])
def test_with_a_wrong_first_kernel_only_references_can_judge_a_rival(stated):
    def spoils(x, y):
        double(x, y)
        x.sort()

    x = RNG.random(50)
    program = rivals(x, spoils, double, **({"reference": 2 * x} if stated else {}))
    with open_bench("python", program) as (bench, space):
        rival, written = (bench.measure(arrange(space, {"op": op})) for op in ("rival", "whole"))
    assert written.status == "wrong" and "changed 'x'" in written.message
    assert rival.status == ("ok" if stated else "failed")


def test_an_op_may_write_one_part_of_what_it_reads_and_no_other():
    def fill(cells):
        return lambda grid, ghost: grid.__setitem__(cells, 5)

    p = dse.Program("parts")
    grid = p.input("grid", np.zeros((4, 4)))
    ghost = grid.part("ghost", (slice(1, 3), slice(1, 3)))
    ways = {"whole": fill((slice(1, 3), slice(1, 3))), "rival": fill((slice(1, 3), slice(1, 4)))}
    p.kernel("op", ways, reads=grid, writes=ghost)
    whole, rival = verdicts(p, "op", "whole", "rival")
    assert whole == "" and "changed 'grid'" in rival


def test_an_input_spoilt_only_during_the_timing_is_caught_and_mended():
    def tires(x, y):
        x[0] += y[0] == 2
        y[:] = 2

    assert "changed 'x'" in verdict_on_rival(np.ones(4), double, tires)


def test_a_mapped_file_is_never_given_to_ops(tmp_path):
    seen = []
    mapped = np.memmap(tmp_path / "x", float, "w+", shape=4)

    def look(x, y):
        seen.append(np.shares_memory(x, mapped))
        double(x, y)

    assert verdict_on_rival(mapped, look, look) == ""
    assert seen and not any(seen)


def test_checks_keep_no_more_memory_as_trials_go_on():
    x, noise = RNG.random(50_000), iter(range(1000))

    def unsteady(x, y):
        np.multiply(x, 2 + next(noise) * 1e-15, out=y)

    with open_bench("python", rivals(x, double, unsteady)) as (bench, space):
        assert verdict(bench, arrange(space)) == ""
        tracemalloc.start()
        assert not any(verdict(bench, arrange(space, {"op": "rival"})) for _ in range(20))
        kept, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert kept < x.nbytes and peak < 8 * x.nbytes


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
def test_on_cuda_only_an_answer_in_doubt_is_downloaded(device):
    found = outcomes(device, "tests.measure.job_downloads")
    assert found["steady"] == found["unsteady"] == [["", 8]] * 2
    assert "'z' differs in 4,096 of 4,096" in found["off"][0][0]

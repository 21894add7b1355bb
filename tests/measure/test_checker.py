"""What passes for the right answer, and what is said of the rest."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import dse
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


def test_memory_that_already_holds_the_answer_is_named():
    p, x = dse.Program("done"), RNG.random((9, 4))
    y = p.borrow("y", 2 * x)
    p.kernel("op", {"whole": double, "rival": first_row}, reads=p.input("x", x), writes=y)
    with open_bench("python", p) as (bench, space):
        assert "'y' holds its answer before any op runs" in bench.measure(arrange(space)).message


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


def test_one_nan_is_named_even_if_the_reference_has_it():
    x = np.array([1, np.nan, 3])
    with open_bench("python", rivals(x, double, double, reference=2 * x)) as (bench, space):
        assert "1 of the 3 checked cells of 'y'" in bench.measure(arrange(space)).message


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


@pytest.mark.parametrize("staged", [False, True])
def test_a_rival_is_not_blamed_for_what_the_kernel_as_written_spoils(staged):
    def spoils(x, y):
        double(x, y)
        x.sort()

    p = dse.Program("first")
    x, (y, z) = p.input("given", RNG.random(50)), p.buffers(y=50, z=50)
    if staged:
        p.copy("stage", x, x := p.buffer("x", 50))
    p.kernel("op", {"written": spoils, "clean": double}, reads=x, writes=y)
    p.kernel("later", double, reads=x, writes=z)
    clean, written = verdicts(p, "op", "clean", "written")
    assert clean == "" and f"changed '{x.name}'" in written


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
    calls = []

    def tires(x, y):
        y[:] = 2
        calls.append(1)
        x[0] += len(calls) == 4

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

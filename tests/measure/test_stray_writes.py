"""Ops that change what they only read."""

import numpy as np
import pytest

import dse
from dse.space.encoding import arrange
from tests.measure.benches import open_bench
from tests.measure.rivals import double, rivals, verdict_on_rival, verdicts

pytestmark = pytest.mark.mpi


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
    assert found[0].startswith("On rank 0: op (test_stray_writes.py:") and "changed 'x'" in found[0]
    assert (mine == np.random.default_rng(0).random(50)).all()


@pytest.mark.parametrize("stated", [False, True])
def test_with_a_wrong_first_kernel_only_references_can_judge_a_rival(stated, rng):
    def spoils(x, y):
        double(x, y)
        x.sort()

    x = rng.random(50)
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

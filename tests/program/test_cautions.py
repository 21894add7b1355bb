import numpy as np
import pytest

import dse
from dse.exploration.building import build_without_mpi
from dse.exploration.options import ProgramOptions
from dse.program.checks import Checks

GRID = np.zeros((4, 6))


def plan_of(inputs, changed=(), expected=()):
    def program(comm):
        p = dse.Program("inputs")
        arrays = inputs(comm.rank)
        given = dict(zip(arrays, p.inputs(**arrays), strict=True))
        y, z, scratch = p.buffers(y=4, z=4, scratch=4)
        p.kernel("first", lambda *_: None, reads=list(given.values()), writes=scratch)
        updated = [given[name] for name in changed]
        p.kernel("second", lambda *_: None, reads=scratch, updates=updated, writes=(y, z))
        for index in expected:
            p.expect(y.part("head", index), 1.0)
        return p

    return build_without_mpi(ProgramOptions(program), 2).plan


@pytest.mark.parametrize(
    ("array", "remedy"),
    [(GRID.T, "a.T"), (GRID[:, ::2], "part()"), (GRID[::-1], "part()"), (GRID[:, :3], "part()")],
)
def test_an_input_that_loses_its_order_on_any_rank_is_named_with_the_remedy(array, remedy):
    (warning,) = plan_of(lambda rank: {"a": array if rank else array.copy(order="C")}).warnings
    assert "'a' (test_cautions.py:" in warning and remedy in warning


@pytest.mark.parametrize(
    ("other", "changed", "warned"),
    [(GRID[:2], "a", True), (GRID[1:3], "b", True), (GRID[2:], "a", False), (GRID, "", False)],
)
def test_inputs_that_share_memory_are_named_if_either_changes(other, changed, warned):
    warnings = plan_of(lambda _: {"a": GRID[:2], "b": other}, changed).warnings
    assert ["'a'" in each and "'b'" in each for each in warnings] == [True] * warned


def test_the_summary_names_what_is_checked_and_what_is_not():
    default = Checks(plan_of(lambda _: {"a": GRID}, "a")).summary()
    assert "a, y, z against the program as written" in default and "Not checked" not in default
    stated = Checks(plan_of(lambda _: {"a": GRID}, expected=[slice(2)])).summary()
    assert "y[head] against the given reference" in stated
    assert "Not checked: the rest of y, z." in stated and stated.endswith(": scratch.")

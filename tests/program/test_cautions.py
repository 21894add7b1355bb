import numpy as np
import pytest

import dse
from dse.exploration.building import build_without_mpi
from dse.exploration.options import ProgramOptions
from dse.measure.checking.checks import Checks
from dse.program.planning.plan import finish
from dse.program.ranks.standin import on_ranks

GRID = np.zeros((4, 6))


def program_of(inputs, changed=(), expected=()):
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

    return program


def plan_of(*arguments):
    return build_without_mpi(ProgramOptions(program_of(*arguments)), 2).plan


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


@pytest.mark.parametrize(
    ("read", "cells", "warned"), [(False, None, 1), (True, None, 0), (False, slice(1), 0)]
)
def test_a_rivals_result_that_is_overwritten_unread_is_named(read, cells, warned):
    def program(comm):
        p = dse.Program("overwritten")
        x, (y, z) = p.input("x", np.ones(4)), p.buffers(y=4, z=4)
        p.kernel("first", {"a": np.negative, "b": np.positive}, reads=x, writes=y)
        p.kernel("other", np.negative, reads=y if read else x, writes=z)
        p.kernel("second", lambda y: y.fill(0), writes=y.part("head", cells) if cells else y)
        return p

    warnings = build_without_mpi(ProgramOptions(program), 2).plan.warnings
    assert ["second (" in each and "first (" in each for each in warnings] == [True] * warned


def summary_of(program):
    def summary(comm):
        return Checks(finish(program(comm), comm=comm)).summary(comm)

    return on_ranks(2, summary)[0]


def test_the_summary_names_what_is_checked_and_what_is_not():
    default = summary_of(program_of(lambda _: {"a": GRID}, "a"))
    assert "a, y, z against the program as written" in default and "Not checked" not in default
    stated = summary_of(program_of(lambda _: {"a": GRID}, expected=[slice(2)]))
    assert "y[head] against the given reference" in stated
    assert "Not checked: the rest of y, z." in stated and stated.endswith(": scratch.")


def test_what_only_another_rank_receives_and_a_window_are_checked():
    def program(comm):
        p = dse.Program("chain")
        x, (y, ghost, row) = p.input("x", np.ones(4)), p.buffers(y=4, ghost=4, row=1)
        p.kernel("fill", np.negative, reads=x, writes=y)
        p.wait(*p.exchange(x, ghost, to=None if comm.rank else 1, source=0 if comm.rank else None))
        p.wait(p.get(y, row, 1 - comm.rank))
        return p

    assert summary_of(program) == (
        "Checked: y, row, ghost against the program as written; that no op changes what it only "
        "reads."
    )


@pytest.mark.parametrize(("passed", "warned"), [(GRID[1], True), (GRID[2], False)])
def test_a_changed_input_that_also_comes_through_args_is_named(passed, warned):
    def program(comm):
        p = dse.Program("twice")
        p.kernel("step", lambda a: None, updates=p.input("a", GRID[:2]))
        p.kernel("peek", lambda y, a: None, writes=p.buffer("y", 1), args=(passed,))
        return p

    warnings = build_without_mpi(ProgramOptions(program), 2).plan.warnings
    assert ["args of peek" in each and "'a'" in each for each in warnings] == [True] * warned

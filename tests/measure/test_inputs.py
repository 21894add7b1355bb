"""Ops get the user's memory as it is, or the program is refused."""

import numpy as np
import pytest

import dse
from dse.program.planning.plan import finish
from dse.space.encoding import arrange
from tests.measure.benches import open_bench, verdict

pytestmark = pytest.mark.mpi
CUBE = np.arange(24.0).reshape(2, 3, 4)
LAYOUTS = {
    "Fortran": lambda cube: np.asfortranarray(cube),
    "permuted": lambda cube: cube.transpose(1, 0, 2),
    "gaps": lambda cube: cube[:, :, ::2],
    "backwards": lambda cube: cube[::-1],
}


@pytest.mark.parametrize("mode", ["reads", "updates"])
@pytest.mark.parametrize(
    ("layout", "declare"), [*((each, "input") for each in LAYOUTS), ("Fortran", "borrow")]
)
def test_an_input_keeps_its_strides(layout, declare, mode):
    given, seen = LAYOUTS[layout](CUBE.copy()), set()

    def look(a, y):
        seen.add(a.strides)
        y[...] = a
        if mode == "updates":
            a += 1

    p = dse.Program("layout")
    y = p.buffer("y", given.shape)
    p.kernel("look", look, writes=y, **{mode: getattr(p, declare)("a", given)})
    p.expect(y, given)
    with open_bench("python", p) as (bench, space):
        assert verdict(bench, arrange(space)) == ""
    assert seen == {given.strides}
    assert declare == "borrow" or (given == LAYOUTS[layout](CUBE)).all()


@pytest.mark.parametrize("executor", ["python", "native"])
@pytest.mark.parametrize("staging", ["none", "all"])
@pytest.mark.parametrize("way", ["copy", "message"])
@pytest.mark.parametrize("cells", [np.s_[:, :], np.s_[:, 1:3], np.s_[1:2, :], np.s_[1:3, 1:4]])
def test_a_fortran_array_travels_in_the_order_of_its_memory(cells, way, staging, executor):
    given = np.asfortranarray(CUBE[0])
    p = dse.Program("travel")
    source, flat = p.input("a", given).part("some", cells), p.buffer("flat", given[cells].size)
    target = p.input("b", np.zeros_like(given))
    for name, ends in (("out", (source, flat)), ("back", (flat, target.part("some", cells)))):
        if way == "copy":
            p.copy(name, *ends)
        else:
            p.wait(*p.exchange(*ends, to=0, source=0, name=name))
    arrived = np.zeros_like(given)
    arrived[cells] = given[cells]
    p.expect(flat, given[cells].ravel("F"))
    p.expect(target, arrived)
    with open_bench(executor, p, staging=staging) as (bench, space):
        assert verdict(bench, arrange(space)) == ""


@pytest.mark.parametrize("way", ["copy", "message"])
@pytest.mark.parametrize(("layout", "words"), [("Fortran", "transpose"), ("gaps", "neither C nor")])
def test_a_copy_or_message_that_would_scramble_cells_is_refused(way, layout, words):
    p = dse.Program("scrambled")
    a = p.input("a", LAYOUTS[layout](CUBE))
    b = p.buffer("b", a.shape)
    p.copy("copy", a, b) if way == "copy" else p.wait(*p.exchange(a, b, to=0, source=0))
    with pytest.raises(dse.ProgramError, match=rf"test_inputs\.py:\d+.*{words}"):
        finish(p)


@pytest.mark.parametrize("declare", ["input", "borrow"])
@pytest.mark.parametrize(
    ("rows", "changed", "refused"),
    [
        (np.s_[:2], "a", True),
        (np.s_[1:], "b", True),
        (np.s_[2:], "a", False),
        (np.s_[:], "", False),
    ],
)
def test_inputs_that_share_memory_are_refused_if_either_changes(declare, rows, changed, refused):
    p, grid = dse.Program("shared"), np.zeros((4, 6))
    given = {"a": p.input("a", grid[:2]), "b": getattr(p, declare)("b", grid[rows])}
    updated = [given.pop(name) for name in changed]
    p.kernel("op", print, reads=list(given.values()), updates=updated, writes=p.buffer("y", 1))
    if refused:
        with pytest.raises(dse.ProgramError, match=r"'a' \(test_inputs.*'b' \(test_inputs"):
            finish(p)
    else:
        assert finish(p).structure.op_names == ("op",)


def test_an_ordered_op_sees_changes_through_its_own_name_for_an_input():
    p, memory = dse.Program("aliased"), np.ones(4)
    p.kernel("bump", lambda u: np.add(u, 1, u), updates=p.input("u", memory))
    p.kernel("peek", np.copyto, writes=(y := p.buffer("y", 4)), args=(memory,))
    p.order("bump", "peek")
    p.expect(y, 2.0)
    with open_bench("python", p) as (bench, space):
        assert verdict(bench, arrange(space)) == ""
    assert (memory == 1).all()

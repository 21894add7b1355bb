"""What unrolling, records and tuples ask of the answer check."""

import operator

import numpy as np
import pytest

import dse
from dse.space.encoding import arrange
from tests.measure.benches import open_bench, verdict

pytestmark = pytest.mark.mpi


def verdicts(program, name, values):
    with open_bench("python", program) as (bench, space):
        return [verdict(bench, arrange(space, {name: value})) for value in values]


def test_unrolled_iterations_must_match_as_many_runs_of_the_written_one():
    p = dse.Program("doubling")
    u = p.input("u", np.ones(4))
    for count in p.alternatives("unroll", [1, 2, 3, 4]):
        for i in p.iterations(count):
            p.kernel("double", operator.imul, updates=u, args=(2.0 + (i == 3),))
            p.copy("log", u, p.buffer("seen", 4))

    *right, wrong = verdicts(p, "unroll", [1, 2, 3, 4])
    assert right == [""] * 3
    assert (
        "24.0 instead of 16.0. It makes 4 iterations, against 4 of the program as written" in wrong
    )


def test_a_text_field_of_a_record_is_compared():
    def label(atoms, name):
        atoms["name"], atoms["mass"] = name, 1.0

    p = dse.Program("atoms")
    atoms = p.buffer("atoms", 3, [("name", "S4"), ("mass", "f8")])
    p.kernel("label", label, writes=atoms, args=(p.categorical("name", ["CA", "CB"]),))

    right, wrong = verdicts(p, "name", ["CA", "CB"])
    assert right == ""
    assert "'atoms.name' differs in 3 of 12 places" in wrong


def test_an_op_may_take_one_number_of_a_tuple():
    p = dse.Program("tiles")
    tile, y = p.categorical("tile", [(4, 2), (2, 4), (2, 2)]), p.buffer("y", 1)
    p.kernel("area", np.ndarray.fill, writes=y, args=(tile[0] * tile[1],))
    p.expect(y, 8.0)

    assert list(map(bool, verdicts(p, "tile", [(4, 2), (2, 4), (2, 2)]))) == [False, False, True]

"""Restrictions, from the builder's call to the space, the strategies and the run folder."""

import itertools
import json
import math
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dse
from dse.core.restrictions import Restriction, valid_share
from dse.core.structure import Decision, Op, Structure
from dse.records.source import open_source
from dse.search import STRATEGIES
from dse.space.base import all_schedules, draw
from dse.space.checker import violations
from dse.space.describe import describe
from dse.space.generated import GeneratedSpace
from tests.plans import plan_without_mpi
from tests.program.building import nothing, refused
from tests.search.landscape import run, start


def tiled(restrict, sizes=(8, 16, 32, 64)):
    def program(comm):
        p = dse.Program("tiled")
        x, y = p.categorical("x", sizes), p.categorical("y", sizes)
        p.kernel("fill", nothing, writes=p.buffer("out", 4), args=(x, y))
        restrict(p, x, y, comm.rank)
        return p

    return program


def space_of(program, ranks=1):
    return GeneratedSpace(plan_without_mpi(program, ranks, {})[0].structure, 1)


def combinations_in(space):
    return [tuple(schedule.decisions.values()) for schedule in all_schedules(space)]


@pytest.mark.parametrize(
    "restrict",
    [
        lambda p, x, y, rank: p.restrict(lambda y, x, most=512: 2 * x + y * y <= most),
        lambda p, x, y, rank: p.restrict(lambda a, b: 2 * b + a * a <= 512, y, x),
        lambda p, x, y, rank: p.restrict(lambda a, b: np.less_equal(2 * a + b * b, 512), "x", "y"),
    ],
)
def test_parameters_are_named_or_passed(restrict):
    space = space_of(tiled(restrict))
    assert combinations_in(space) == list(itertools.product((8, 16, 32, 64), (8, 16)))
    assert "8 of 16 combinations of x, y are valid" in describe(space)
    assert describe(space).endswith("Schedules on one stream: 8")


def test_every_rank_has_its_say():
    def restrict(p, x, y, rank):
        p.restrict(lambda size: size <= 16, (x, y)[rank])

    space = space_of(tiled(restrict), ranks=2)
    assert combinations_in(space) == [(8, 8), (8, 16), (16, 8), (16, 16)]
    assert "together: 4 of 16" in describe(space)


def test_alternatives_rivals_and_subprograms():
    def program(comm):
        p = dse.Program("rivals")
        p.host("other", nothing, args=(p.categorical("block", [3]),))
        with p.subprogram("inner"):
            block = p.categorical("block", [1, 2, 4])
            p.kernel("k", {"thread": nothing, "warp": nothing}, args=(block,))
            p.restrict(lambda k, block: k == "thread" or block == 4)
            for way in p.alternatives("way", ["plain", "tiled"]):
                p.host("h", nothing, args=(p.categorical("tile", [1, 2]),) * (way == "tiled"))
                if way == "tiled":
                    p.restrict(lambda block, tile: block == tile)
        return p

    assert set(combinations_in(space_of(program))) == {
        *(("thread", "plain", 3, block) for block in (1, 2, 4)),
        ("warp", "plain", 3, 4),
        ("thread", "tiled", 3, 1, 1),
        ("thread", "tiled", 3, 2, 2),
    }


def test_restrictions_that_leave_nothing():
    def restrict(p, x, y, rank):
        p.restrict(lambda x, y: x < y)  # a
        p.restrict(lambda x: x < 64)
        p.restrict(lambda x, y: x > y)  # b

    with refused("x, y is outside the restrictions at {a} and {b}. That leaves nothing to search."):
        space_of(tiled(restrict))


def test_a_default_outside_them():
    def restrict(p, x, y, rank):
        p.restrict(lambda x, y: x * y >= 256)  # a

    with refused("x = 8, y = 8 is outside the restriction at {a}."):
        space_of(tiled(restrict))
    with refused("such as y = 32."):
        space_of(tiled(restrict))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("x * y <= 1024",), "restrict takes a function, such as lambda x, y"),
        ((lambda x, yy: True,), "no parameter or choice named 'yy'. Did you mean 'y'?"),
        ((lambda: True,), "one or more parameters, each once"),
        ((max, "x", "x"), "one or more parameters, each once"),
        ((lambda x, y: x / (y - 16),), "ZeroDivisionError"),
    ],
)
def test_a_call_that_makes_no_sense(arguments, message):
    with refused(message):
        space_of(tiled(lambda p, *_: p.restrict(*arguments)))


def test_a_restriction_too_wide_to_tabulate():
    with refused("25,000,000 combinations, but the limit is 20,000,000. Split it"):
        space_of(tiled(lambda p, x, y, rank: p.restrict(max, x, y), range(5000)))


@given(st.randoms(use_true_random=True))
def test_the_space_and_the_count_agree_with_trying_everything(rng):
    sizes = {name: rng.randint(1, 3) for name in "abcde"}
    tables = {}
    for _ in range(rng.randint(1, 5)):
        names = tuple(sorted(rng.sample("abcde", rng.randint(1, 3))))
        shape = [sizes[name] for name in names]
        tables[names] = np.reshape([rng.random() < 0.7 for _ in range(math.prod(shape))], shape)
    structure = Structure(
        "random",
        (Op("op", "host", parameters=tuple(sizes)),),
        (),
        tuple(Decision(name, "parameter", tuple(range(n)), 0) for name, n in sizes.items()),
        restrictions=tuple(itertools.starmap(Restriction.of, tables.items())),
    )
    valid = [
        values
        for values in itertools.product(*map(range, sizes.values()))
        if all(t[tuple(values["abcde".index(n)] for n in names)] for names, t in tables.items())
    ]
    assert valid_share(frozenset(structure.restrictions)) * math.prod(sizes.values()) == len(valid)
    assert structure.allows({}) == bool(valid)
    if valid:
        assert combinations_in(GeneratedSpace(structure, 1)) == valid


def test_a_needle_in_a_vast_space():
    def program(comm):
        p = dse.Program("rising")
        sizes = [p.integer(f"n{index:02}", 0, 39, default=index) for index in range(30)]
        p.host("op", nothing, args=tuple(sizes))
        for pair in itertools.pairwise(sizes):
            p.restrict(lambda low, high: low < high, *pair)
        return p

    space = space_of(program)
    assert describe(space).endswith(f"Schedules on one stream: {math.comb(40, 30):,}")
    values = list(draw(space, random.Random(0)).decisions.values())
    assert values == sorted(set(values))


def at_most(threads):
    return tiled(lambda p, x, y, rank: p.restrict(lambda x, y: x * y <= threads))


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_strategy_spends_its_budget_on_all_that_is_valid_and_nothing_else(strategy):
    trials = run(start(strategy, space_of(at_most(1024)), budget=16), 16)
    products = [math.prod(trial.schedule.decisions.values()) for trial in trials]
    assert len(products) == 13
    assert max(products) == 1024


def test_a_run_keeps_its_restrictions(tmp_path):
    flags = {"backend": "sim", "strategy": "random", "out": tmp_path / "run", "progress": "none"}
    best = dse.explore(at_most(256), budget=3, **flags).best
    structure = open_source(tmp_path / "run").header.structure
    assert len(combinations_in(GeneratedSpace(structure, 1))) == 6
    [fault] = violations(structure, best._replace(parameters=(("x", 64), ("y", 8))))
    assert fault.startswith("x = 64, y = 8 is outside the restriction at test_restrictions.py:")

    with pytest.raises(dse.InputError, match="the restrictions on x, y changed"):
        dse.explore(at_most(512), budget=9, **flags)
    same = tiled(lambda p, x, y, rank: p.restrict(lambda y, x: x * y < 300))
    assert len(dse.explore(same, budget=9, **flags).trials) == 6

    header = json.loads((tmp_path / "run/run.json").read_text())
    header["restrictions"][0]["bits"] = "AAAA"
    (tmp_path / "run/run.json").write_text(json.dumps(header))
    with pytest.raises(dse.InputError, match="is damaged"):
        dse.load(tmp_path / "run")

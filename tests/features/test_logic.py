import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings

from dse.features import embed, evaluate
from dse.features.keys import Moment, before
from dse.features.logic import simplify
from tests import structures
from tests.rulebook.records import drawn, grouped_halo, spmv_schedules

SPMV = structures.spmv()


def order(first, second, truth=True):
    moments = [Moment("run", side) if isinstance(side, str) else side for side in (first, second)]
    return before(*moments), truth


@pytest.mark.parametrize(
    ("implied", "others"),
    [
        (
            order("pack", "post_recv"),
            [order("pack", "y_local"), order("post_recv", "y_local", False)],
        ),
        (order("y_local", "y_remote"), [order("y_local", "post_send")]),
        (order("y_local", "post_send"), [order("y_local", Moment("host_wait", "pack"))]),
    ],
)
@pytest.mark.parametrize("listed", [False, True])
def test_implied_conditions_are_dropped(implied, others, listed):
    space = spmv_schedules() if listed else None
    assert simplify([[implied, *others]], SPMV, space) == [others]


def test_observed_edges_prove_nothing():
    orders = [order("y_local", "y_remote"), order("y_local", "post_send")]
    assert simplify([orders], replace(SPMV, observed=True)) == [orders]


def test_a_tighter_bound_replaces_a_looser_one():
    some, every = (("shares", "pack", part, "interior") for part in ("some", "all"))
    for tight, loose in (((every, True), (some, True)), ((some, False), (every, False))):
        assert simplify([[loose, tight]], grouped_halo(6)) == [[tight]]


def check_soundness(structure, streams, count):
    """Returns how many conditions were dropped."""
    schedules = drawn(structure, streams, 80)
    embedding, rng = embed(structure, schedules), random.Random(0)

    def selected(answers):
        truths = np.array([truth for _, truth in answers], bool)
        return (evaluate([key for key, _ in answers], structure, schedules) == truths).all(axis=1)

    rows = [list(zip(embedding.keys, row.tolist(), strict=True)) for row in embedding.matrix]
    conjunctions = [rng.sample(rng.choice(rows), min(5, len(rows[0]))) for _ in range(count)]
    simplified = simplify(conjunctions, structure)
    for whole, kept in zip(conjunctions, simplified, strict=True):
        assert (selected(whole) == selected(kept)).all()
    return sum(map(len, conjunctions)) - sum(map(len, simplified))


@settings(max_examples=30)
@given(structures.programs())
def test_dropping_never_changes_what_is_selected(program):
    check_soundness(*program, count=8)


def test_dropping_is_sound_for_groups():
    assert check_soundness(grouped_halo(4), 3, count=25) > 0

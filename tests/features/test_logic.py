import pytest

from dse.features.evaluation import follows
from dse.features.keys import Moment, before
from dse.features.logic import simplify
from dse.rulebook.learning import learn_rules
from tests import structures
from tests.rulebook.records import drawn, grouped_halo, noisy_record, spmv_schedules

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
def test_implied_conditions_are_dropped_only_where_every_schedule_is_known(implied, others):
    assert simplify([[implied, *others]], SPMV, spmv_schedules()) == [others]
    assert simplify([[implied, *others]], SPMV, None) == [[implied, *others]]


def test_a_tighter_bound_replaces_a_looser_one():
    some, every = (("shares", "pack", part, "interior") for part in ("some", "all"))
    for tight, loose in (((every, True), (some, True)), ((some, False), (every, False))):
        assert simplify([[loose, tight]], grouped_halo(6), None) == [[tight]]


def test_rules_on_counts_lose_conditions_and_select_the_same_schedules():
    structure = grouped_halo(6)
    schedules = drawn(structure, 3, 200)

    def cost(schedule):
        return 1.3 ** [step.kind for step in schedule.steps].count("host_wait")

    record = noisy_record(structure, schedules, cost, streams=3)
    rules = learn_rules(record, validate=False).rules
    assert any(len(rule.conditions) < len(rule.path) for rule in rules)
    for rule in rules:
        selected = follows(rule.conditions, structure, schedules)
        assert (selected == follows(rule.path, structure, schedules)).all()

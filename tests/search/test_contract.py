"""What every strategy must do."""

import json
import random
import subprocess
import sys
from dataclasses import replace
from functools import cache

import pytest

from dse.core.schedule import Schedule, Step, without_syncs
from dse.core.trial import Proposal, Trial
from dse.errors import InputError
from dse.search import DEFAULT, STRATEGIES
from dse.space.base import all_schedules, launches
from dse.space.checker import violations
from dse.space.encoding import arrange
from dse.space.generated import GeneratedSpace
from dse.space.recorded import RecordedSpace
from tests.conftest import ROOT
from tests.search.landscape import measure, run, start
from tests.structures import chain, halo, independent, spmv, tuned

MEDIUM = GeneratedSpace(halo(2), 2)
SMALL = GeneratedSpace(independent(4, "host"), 1)
TUNED = GeneratedSpace(tuned(), 2)


@pytest.fixture(
    params=[*((name, "fastest") for name in STRATEGIES), (DEFAULT, "rules")], ids="-".join
)
def new(request):
    name, goal = request.param
    return lambda space, **task: start(name, space, goal=goal, **task)


@cache
def recorded():
    return RecordedSpace(spmv(), list(all_schedules(GeneratedSpace(spmv(), 2)))[::80])


def schedules_of(items):
    return [item.schedule for item in items]


def assert_new_and_legal(space, items):
    schedules = schedules_of(items)
    assert len(set(schedules)) == len(schedules)
    for schedule in schedules:
        # An edit may record an event earlier than the space does.
        streams = {op: stream for op, stream in launches(schedule) if stream is not None}
        plain = arrange(space, schedule.decisions, schedule.order, streams)
        assert without_syncs(plain) == without_syncs(schedule)
        assert violations(space.structure, schedule) == []


def assert_whole_space(space, items):
    assert sorted(schedules_of(items), key=repr) == sorted(all_schedules(space), key=repr)


def test_a_seed_fixes_the_proposals_which_are_new_and_legal(new):
    first, second = (run(new(MEDIUM, budget=12, seed=3), 12) for _ in range(2))
    assert len(first) == 12
    assert first == second
    assert_new_and_legal(MEDIUM, first)
    assert json.loads(json.dumps([trial.notes for trial in first])) == [t.notes for t in first]


@pytest.mark.parametrize("name", [name for name in STRATEGIES if name != "exhaustive"])
def test_another_seed_gives_other_proposals(name):
    first, second = (schedules_of(run(start(name, MEDIUM, seed=seed), 5)) for seed in (0, 1))
    assert first != second


@pytest.mark.parametrize(
    "space",
    [lambda: SMALL, lambda: TUNED, recorded, lambda: GeneratedSpace(chain(3), 1)],
    ids=["orders", "decisions", "recorded", "one schedule"],
)
def test_a_small_space_is_exhausted(new, space):
    strategy = new(space())
    assert_whole_space(space(), run(strategy, 100))
    assert strategy.ask() is None


@pytest.mark.slow
def test_a_space_far_too_large_to_list(new):
    space = GeneratedSpace(halo(26), 4)
    trials = run(new(space, budget=13), 13)
    assert len(trials) == 13
    assert_new_and_legal(space, trials)


def test_resuming_is_telling_the_journal(new):
    journal = run(new(SMALL), 13)
    resumed = new(SMALL)
    for trial in journal:
        resumed.tell(trial)
    assert_whole_space(SMALL, journal + run(resumed, 100))


def test_a_journal_of_the_whole_space_leaves_nothing(new):
    strategy = new(TUNED)
    for schedule in all_schedules(TUNED):
        strategy.tell(measure(Proposal(schedule)))
    assert strategy.ask() is None


def test_outstanding_proposals_may_be_told_in_any_order(new):
    strategy, rng, proposals, waiting = new(SMALL), random.Random(0), [], []
    while proposal := strategy.ask():
        proposals.append(proposal)
        waiting.append(proposal)
        if len(waiting) > 4:
            strategy.tell(measure(waiting.pop(rng.randrange(len(waiting)))))
    assert_whole_space(SMALL, proposals)


def test_a_whole_space_may_be_outstanding(new):
    assert_whole_space(TUNED, list(iter(new(TUNED).ask, None)))


@pytest.mark.parametrize("share", [0.3, 1.0])
def test_trials_without_a_time_are_results(new, share):
    rng = random.Random(0)

    def bench(proposal):
        status = rng.choice(("failed", "wrong", "timeout"))
        trial = measure(proposal)
        return replace(trial, status=status, seconds=None) if rng.random() < share else trial

    assert_whole_space(SMALL, run(new(SMALL), 100, bench))


def test_equal_times_are_no_obstacle(new):
    trials = run(new(TUNED), 100, lambda proposal: replace(measure(proposal), seconds=1e-3))
    assert_whole_space(TUNED, trials)


def test_a_told_schedule_may_lie_outside_the_space(new):
    written = arrange(TUNED, {"variant": "thread"})
    steps = [*written.steps, Step.record(9, 2), Step.host_wait(9)]
    by_hand = Schedule.of(steps, written.choices, {"block": 100, "chunk": 1})
    assert TUNED.path(by_hand) is None
    strategy = new(TUNED)
    # Being the fastest, it is the one that optimisers will start from.
    strategy.tell(Trial(by_hand, seconds=1e-6, purpose="baseline"))
    assert_whole_space(TUNED, run(strategy, 100))


def test_names_are_matched_loosely_and_a_wrong_one_is_explained():
    assert type(start("MCTS_Fastest", SMALL)) is type(start("mcts-fastest", SMALL))
    with pytest.raises(InputError, match="Did you mean 'bayes'"):
        start("bays", SMALL)


def test_listing_the_strategies_loads_no_heavy_library():
    code = "import sys, dse.search; print({'scipy', 'sklearn', 'numba'} & set(sys.modules))"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True)
    assert loaded.strip() == "set()"

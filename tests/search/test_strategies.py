"""What sets each strategy apart."""

import random
from collections import Counter
from functools import cache
from statistics import median

import pytest

from dse.core.structure import Decision, Op
from dse.core.trial import Proposal, Trial
from dse.search import random_exhaustive
from dse.space.base import all_schedules
from dse.space.generated import GeneratedSpace
from tests.search.landscape import measure, run, seconds, start
from tests.structures import build, halo, independent, tuned

OPTIMISERS = ["mcts-fastest", "bayes", "genetic", "nelder-mead"]
EIGHT_KERNELS = GeneratedSpace(independent(8), 2)


def best_times(name, space, budget, seeds=range(5)):
    runs = (run(start(name, space, budget, seed), budget) for seed in seeds)
    return [min(trial.seconds for trial in trials) for trials in runs]


@pytest.mark.slow
@pytest.mark.parametrize("name", OPTIMISERS)
def test_an_optimiser_beats_random_on_planted_times(name):
    assert median(best_times(name, EIGHT_KERNELS, 60)) < min(
        best_times("random", EIGHT_KERNELS, 60)
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", OPTIMISERS)
def test_an_optimiser_tunes_parameters(name):
    knobs = [Decision(f"p{i}", "parameter", (1, 2, 3, 4, 6, 8), 1, ordered=True) for i in range(8)]
    ops = [Op("work", "host", parameters=tuple(knob.name for knob in knobs))]
    space = GeneratedSpace(build("knobs", ops, decisions=knobs), 1)
    assert median(best_times(name, space, 60, range(3))) < median(best_times("random", space, 60))


@pytest.mark.parametrize("name", OPTIMISERS)
def test_an_optimiser_learns_from_trials_that_it_did_not_ask_for(name):
    journal = run(start("random", EIGHT_KERNELS, seed=9), 150)

    def next_times(sign):
        strategy = start(name, EIGHT_KERNELS)
        for trial in journal:
            strategy.tell(Trial(trial.schedule, seconds=1 + sign * trial.seconds))
        return [seconds(strategy.ask().schedule) for _ in range(15)]

    assert median(next_times(+1)) < median(t.seconds for t in journal) < median(next_times(-1))


def first_ops(name, bench):
    trials = run(start(name, GeneratedSpace(independent(7, "host"), 1)), 200, bench)
    return Counter(trial.schedule.order[0] for trial in trials)


def test_coverage_prefers_the_child_whose_times_span_most():
    rng = random.Random(0)

    def bench(proposal):
        spread = 0.9 if proposal.schedule.order[0] == "op3" else 0.01
        return Trial(proposal.schedule, seconds=1 + rng.uniform(-spread, spread))

    (favourite, visits), *others = first_ops("mcts-coverage", bench).most_common()
    assert favourite == "op3"
    assert visits > 100
    assert len(others) == 6


@pytest.mark.parametrize("name", ["mcts-coverage", "mcts-fastest"])
def test_tree_search_leaves_a_child_that_always_fails(name):
    def bench(proposal):
        failing = proposal.schedule.order[0] == "op0"
        return Trial(proposal.schedule, "failed") if failing else measure(proposal)

    assert first_ops(name, bench)["op0"] < 200 / 7


def test_random_is_uniform_over_schedules_where_they_can_be_listed(monkeypatch):
    space = GeneratedSpace(tuned(), 2)

    def host_share():
        firsts = [start("random", space, seed=seed).ask().schedule for seed in range(200)]
        return sum(first.decisions["place"] == "host" for first in firsts) / len(firsts)

    monkeypatch.setattr(random_exhaustive, "listed", cache(random_exhaustive.listed))
    assert host_share() == pytest.approx(2 / 18, abs=0.06)
    monkeypatch.setattr(random_exhaustive, "listed", lambda space: None)
    assert host_share() == pytest.approx(1 / 2, abs=0.1)


def test_random_exhausts_a_space_that_it_could_not_list(monkeypatch):
    monkeypatch.setattr(random_exhaustive, "listed", lambda space: None)
    space = GeneratedSpace(independent(3), 2)
    schedules = [trial.schedule for trial in run(start("random", space), 10_000)]
    assert sorted(schedules, key=repr) == sorted(all_schedules(space), key=repr)


@pytest.mark.parametrize(
    "name", ["random", "exhaustive", "mcts-coverage", "mcts-fastest", "genetic"]
)
def test_a_resumed_search_goes_on_as_if_it_had_never_stopped(name):
    space = GeneratedSpace(halo(2), 2)
    whole, resumed = run(start(name, space), 30), start(name, space)
    for trial in whole[:15]:
        resumed.tell(measure(Proposal(trial.schedule)))
    assert run(resumed, 15) == whole[15:]

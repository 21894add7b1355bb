"""What the guided search does beyond the contract, and the rules that come of its runs."""

import random
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from dse.core.record import Header, Record
from dse.core.trial import Retime, Trial
from dse.measure.sim import SimBench, choose_platform
from dse.model.timeline.platform import Platform
from dse.records.source import read_source
from dse.rulebook.learning import learn_rules
from dse.search import Task
from dse.search.guided import GuidedSearch
from dse.search.guided.growth import Costs, most_promising
from dse.space.base import draw
from dse.space.encoding import arrange
from dse.space.generated import GeneratedSpace
from dse.space.recorded import space_of
from tests import structures
from tests.rulebook.records import comes_before, grouped_halo, spmv_schedules

SPMV = structures.spmv()
HEADER = Header(SPMV, "replay", 2, strategy="guided", candidates=tuple(spmv_schedules()[::2]))
BENCH = SimBench(SPMV, choose_platform(SPMV, None), 0)


def search(measure, budget, goal="rules", header=HEADER, until_settled=False):
    strategy, record = GuidedSearch(Task(space_of(header), goal, budget, 0)), Record(header)
    while len(record.trials) < budget and not (until_settled and strategy.settled()):
        proposal = strategy.ask()
        trial = measure(proposal.schedule)
        record.trials.append(replace(trial, purpose=proposal.purpose, notes=proposal.notes))
        strategy.tell(record.trials[-1])
    return record


def true_accuracy(book, structure, trials):
    rules = book.assign(structure, [trial.schedule for trial in trials])
    ratios = [book.rules[r].seconds / t.seconds for r, t in zip(rules, trials, strict=True)]
    return np.mean(np.abs(np.array(ratios) - 1) <= 0.05)


@cache
def short_run():
    record = search(BENCH.measure, 30)
    return record, learn_rules(record)


def test_few_trials_give_accurate_rules_with_predicted_support_apart():
    _, book = short_run()
    assert true_accuracy(book, SPMV, list(map(BENCH.measure, HEADER.candidates))) > 0.9
    assert len(book.rules) <= 16
    assert sum(rule.support for rule in book.rules) == 30
    assert sum(rule.predicted_support for rule in book.rules) == len(HEADER.candidates) - 30


def test_the_stated_accuracy_is_that_of_predictions_made_before_the_timing():
    record, book = short_run()
    assert [trial.purpose for trial in record.trials] == ["search"] * 26 + ["holdout"] * 4
    assert book.accuracy.count == 4
    assert book.accuracy.single_rule < book.accuracy.value
    wrong = [
        replace(trial, notes={**trial.notes, "stated": 1.0}) if trial.notes else trial
        for trial in record.trials
    ]
    again = learn_rules(replace(record, trials=wrong))
    assert (again.accuracy.value, again.rules) == (0, book.rules)


def test_predictions_on_an_earlier_scale_are_put_on_the_final_one():
    record, book = short_run()

    def on_half_the_scale(trial):
        notes = {key: trial.notes[key] / 2 for key in ("stated", "single_rule") if trial.notes}
        return replace(trial, notes={**notes, "scale": 0.5})

    trials = list(map(on_half_the_scale, record.trials))
    live = replace(record, trials=trials, retimes=[Retime(0, "drift", 1.0, (), 0)])
    assert learn_rules(live).accuracy == book.accuracy


def test_a_run_that_stopped_before_its_test_is_cross_validated():
    record, _ = short_run()
    accuracy = learn_rules(replace(record, trials=record.trials[:24])).accuracy
    assert (accuracy.count, "cross-validation" in accuracy.method) == (24, True)


def test_a_run_of_the_whole_space_needs_no_predictions():
    header = replace(HEADER, candidates=HEADER.candidates[::10])
    book = learn_rules(Record(header, list(map(BENCH.measure, header.candidates))))
    assert book.rules
    assert not any(rule.predicted_support for rule in book.rules)


def test_times_that_owe_nothing_to_the_schedule_give_no_rules():
    rng = random.Random(0)
    record = search(lambda s: Trial(s, seconds=BENCH.seconds(rng.choice(spmv_schedules()))), 30)
    assert "within noise" in learn_rules(record).reason


@pytest.mark.slow
def test_stable_rules_settle_the_search_after_a_test_and_a_resume_agrees():
    def measure(schedule):
        factor = np.exp(random.Random(repr(schedule)).gauss(0, 0.02))
        return Trial(schedule, seconds=factor * (1 + comes_before(schedule, "pack", "y_local")))

    record = search(measure, 200, until_settled=True)
    assert len(record.trials) < 150
    book = learn_rules(record)
    assert [rule.lines for rule in book.rules] == [
        ("launch y_local before pack",),
        ("launch pack before y_local",),
    ]
    assert "drawn at random" in book.accuracy.method
    resumed = GuidedSearch(Task(space_of(HEADER), "rules", 200, 0))
    for trial in record.trials:
        assert not resumed.settled()
        resumed.tell(trial)
    assert resumed.settled()


@pytest.mark.slow
def test_the_fastest_is_found_among_failures_and_then_the_search_settles():
    def measure(schedule):
        fails = comes_before(schedule, "post_recv", "pack")
        return Trial(schedule, "failed") if fails else BENCH.measure(schedule)

    record = search(measure, 200, "fastest", until_settled=True)
    times = [trial.seconds for trial in record.trials if trial.seconds]
    best = min(filter(None, (measure(schedule).seconds for schedule in HEADER.candidates)))
    assert min(times) < 1.005 * best
    assert 0.9 * len(record.trials) < len(times) < 120


@pytest.mark.slow
def test_in_a_large_space_a_few_trials_beat_many_random_ones():
    structure = grouped_halo(4)
    space, bench, rng = (
        GeneratedSpace(structure, 3),
        SimBench(structure, Platform(), 0),
        random.Random(0),
    )
    record = search(bench.measure, 10, "fastest", Header(structure, "sim", 3))
    blind = min(bench.seconds(draw(space, rng)) for _ in range(300))
    assert min(bench.seconds(trial.schedule) for trial in record.trials) < 0.98 * blind


def test_one_tree_lasts_the_run_and_holds_the_measured_time_of_each_trial_that_gains():
    strategy, trees = GuidedSearch(Task(GeneratedSpace(SPMV, 2), "fastest", 10, 0)), set()
    for spent in range(10):
        trial = BENCH.measure(strategy.ask().schedule)
        if spent >= 4:
            trees.add(strategy._tree)
            assert trial.schedule in strategy._tree.nodes
        strategy.tell(trial)
    [tree] = trees
    assert tree.start == arrange(GeneratedSpace(SPMV, 2))
    costs = Costs(strategy._learner, {trial.schedule: 1e-9})
    most_promising(tree, costs, (), 0, random.Random(0))
    assert tree.root.lowest == pytest.approx(np.log(1e-9), abs=0.05)


def test_a_resumed_search_goes_on_from_the_fastest_trial():
    structure = grouped_halo(4)
    bench, task = (
        SimBench(structure, Platform(), 0),
        Task(GeneratedSpace(structure, 3), "fastest", 9, 0),
    )
    rng, resumed = random.Random(0), GuidedSearch(task)
    trials = [bench.measure(draw(task.space, rng)) for _ in range(5)]
    for trial in (replace(bench.measure(arrange(task.space)), purpose="written"), *trials):
        resumed.tell(trial)
    resumed.ask()
    assert min(trials, key=lambda trial: trial.seconds).schedule in resumed._tree.nodes


@pytest.mark.slow
def test_recorded_timings(data_dir):
    table = read_source(data_dir / "tenzing/spmv-150000.csv").record
    trials = {trial.schedule: trial for trial in table.trials}
    header = replace(table.header, strategy="guided", candidates=tuple(trials))
    book = learn_rules(search(trials.get, 25, header=header))
    assert true_accuracy(book, header.structure, table.trials) > 0.9

from dataclasses import replace

import numpy as np
import pytest

from dse.core.trial import Retime, Trial
from dse.errors import InputError
from dse.features.evaluation import follows
from dse.rulebook.learning import learn_rules
from tests import structures
from tests.rulebook.records import (
    comes_before,
    drawn,
    grouped_halo,
    noisy_record,
    spmv_sample,
    spmv_schedules,
    stream_of,
)

SPMV = structures.spmv()


def planted(schedule):
    apart = stream_of(schedule, "pack") != stream_of(schedule, "y_local")
    return 50e-6 if apart and comes_before(schedule, "pack", "y_local") else 70e-6


@pytest.mark.parametrize("count", [25, 100, pytest.param(1000, marks=pytest.mark.slow)])
def test_pure_noise_gives_no_rules(count):
    books = [
        learn_rules(noisy_record(SPMV, spmv_sample(count, seed), lambda _: 1e-4, 0.05, seed))
        for seed in range(20)
    ]
    assert sum(not book.rules and "noise" in book.reason for book in books) >= 19


@pytest.mark.parametrize("seed", range(3))
def test_a_planted_rule_is_recovered(seed):
    book = learn_rules(noisy_record(SPMV, spmv_sample(120, seed), planted, seed=seed))
    fast = book.rules[0]
    assert fast.lines == ("launch pack before y_local, on different streams",)
    assert (fast.class_name, fast.effect) == ("FAST", "1.4x faster than the slow class")
    assert fast.support == fast.in_class == book.classes[0].count
    assert [rule.class_name for rule in book.rules[1:]] == ["SLOW", "SLOW"]
    assert book.rules[-1].effect == "1.4x slower than the fast class"
    assert book.accuracy.single_rule < book.accuracy.low < book.accuracy.value
    assert book.accuracy.count == 120


def test_a_difference_of_two_percent_is_a_rule_when_the_noise_is_smaller():
    record = noisy_record(SPMV, spmv_sample(120, 0), lambda s: planted(s) ** 0.06, noise=0.002)
    assert learn_rules(record).rules[0].effect == "1.02x faster than the slow class"


def test_accuracy_comes_from_schedules_that_the_tree_did_not_see():
    record = noisy_record(SPMV, spmv_sample(40, 0), planted, noise=0.08)
    record.trials[:] = [replace(trial, error=1e-9) for trial in record.trials]
    book = learn_rules(record)
    rules = book.assign(SPMV, [trial.schedule for trial in record.trials])
    ratios = [book.rules[r].seconds / t.seconds for r, t in zip(rules, record.trials, strict=True)]
    assert book.accuracy.high < np.mean(np.abs(np.array(ratios) - 1) <= 0.05)


@pytest.mark.parametrize("observed", [False, True])
def test_printed_conditions_select_exactly_their_leaf_on_the_whole_space(observed):
    structure, space = replace(SPMV, observed=observed), spmv_schedules()

    def cost(schedule):
        return planted(schedule) * 1.1 ** schedule.order.index("y_local")

    book = learn_rules(noisy_record(structure, spmv_sample(80, 0), cost, noise=0.002))
    assert len(book.rules) > 5
    leaves = np.array([follows(rule.path, structure, space) for rule in book.rules])
    assert (leaves.sum(axis=0) == 1).all()
    assert book.assign(structure, space) == leaves.argmax(axis=0).tolist()
    for rule, leaf in zip(book.rules, leaves, strict=True):
        assert (follows(rule.conditions, structure, space) == leaf).all()


def test_choices_and_parameters_appear_in_plain_words():
    structure = structures.tuned()
    ops = [*structure.ops, *structures.kernels("a", "b")]
    structure = replace(structure, ops=tuple(ops))

    def cost(schedule):
        made = schedule.decisions
        return 1 if made.get("variant") == "warp" else 2 if made.get("block", 0) >= 128 else 3

    book = learn_rules(noisy_record(structure, drawn(structure, 1, 300), cost, streams=1))
    assert book.rules[0].lines == ("transform uses the warp kernel",)
    assert "block is at least 128" in book.rules[1].lines


def test_a_large_program_gets_rules_about_groups():
    structure = grouped_halo(4)

    def cost(schedule):
        streams = [stream_of(schedule, f"pack_{index}") for index in range(4)]
        return 2 if stream_of(schedule, "interior") in streams else 1

    record = noisy_record(structure, drawn(structure, 3, 100), cost, streams=3)
    assert [rule.lines for rule in learn_rules(record).rules] == [
        ("keep every pack off the stream of interior",),
        ("put some pack on the stream of interior",),
    ]


def test_drift_does_not_become_a_rule():
    schedules = sorted(spmv_sample(100, 0), key=lambda schedule: schedule.order)
    slowdown = dict(zip(schedules, np.linspace(1, 1.5, 100), strict=True))
    record = noisy_record(SPMV, schedules, slowdown.get)
    assert learn_rules(record).rules
    record.retimes += [Retime(0, "drift", 1 + n / 200, (), n) for n in range(0, 101, 2)]
    assert not learn_rules(record).rules


@pytest.mark.parametrize("method", ["default", "published"])
@pytest.mark.parametrize(("count", "reason"), [(0, "0 schedules"), (1, "1 schedule"), (30, "")])
def test_too_few_or_equal_times_give_a_reason(method, count, reason):
    record = noisy_record(SPMV, spmv_sample(count, 0), lambda _: 1e-4, noise=0)
    record.trials += [Trial(schedule, "wrong") for schedule in spmv_sample(10, 1)]
    book = learn_rules(record, method)
    assert (book.rules, book.accuracy) == ((), None)
    assert book.reason.startswith(reason)
    assert book.assign(SPMV, spmv_sample(2, 0)) == [-1, -1]


def test_an_unknown_method_is_refused():
    with pytest.raises(InputError, match="Did you mean 'published'"):
        learn_rules(noisy_record(SPMV, [], planted), "publish")


def with_errors(record, share):
    trials = [replace(trial, error=share * trial.seconds) for trial in record.trials]
    return replace(record, trials=trials)


@pytest.mark.parametrize("count", [10, 25, 100])
def test_differences_far_beyond_their_errors_are_never_called_noise(count):
    for seed in range(5):
        record = noisy_record(SPMV, spmv_sample(count, seed), lambda _: 1e-4, 0.05, seed)
        precise = learn_rules(with_errors(record, 0.005), validate=False)
        assert precise.rules or "differ by more than their errors" in precise.reason
        assert "noise" in learn_rules(with_errors(record, 0.05)).reason


def test_precise_times_need_less_of_a_pattern_in_a_small_sample():
    records = [
        noisy_record(SPMV, spmv_sample(14, seed), planted, 0.001, seed) for seed in range(10)
    ]
    unknown = sum(bool(learn_rules(each, validate=False).rules) for each in records)
    books = [learn_rules(with_errors(each, 0.001), validate=False) for each in records]
    assert sum(bool(book.rules) for book in books) > unknown
    assert not any(book.only_noise for book in books)


def test_the_rule_of_a_trial_that_is_shown_states_about_the_time_shown():
    schedules = spmv_sample(600, 0)
    record = noisy_record(SPMV, schedules, planted, noise=0.01)
    book = learn_rules(with_errors(record, 0.01), validate=False, shown={0: 60e-6})
    [own] = book.assign(SPMV, schedules[:1])
    assert book.rules[own].seconds == pytest.approx(60e-6, rel=0.05)

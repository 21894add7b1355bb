from dataclasses import replace

import numpy as np
import pytest

from dse.core.trial import Retime, Trial
from dse.findings.finalists import Ranking, best_trial, find_best
from tests.report.records import MICRO, fail, play_off, run


def timed(*micros, error=0.003):
    record = run(len(micros))
    for index, value in enumerate(micros):
        seconds = value * MICRO
        spread = error and error * seconds
        record.trials[index] = replace(record.trials[index], seconds=seconds, error=spread)
    return record


def test_there_is_no_best_without_an_ok_trial():
    for record in (run(0), fail(run(1), 0, "wrong")):
        assert best_trial(record) is None
        assert find_best(record) is None


def test_a_wrong_trial_is_never_best_even_with_a_time_and_a_play_off():
    record = play_off(timed(120, 100, 110), {1: [90] * 5, 2: [110] * 5})
    record.trials[1] = replace(record.trials[1], status="wrong")
    assert best_trial(record) == 2


def test_drift_is_divided_out_before_ranking():
    record = timed(100, 101, 150, 140)
    record.retimes += [
        Retime(0, "drift", micros * MICRO, (), after)
        for after, micros in ((0, 100), (1, 100), (2, 100), (2, 150), (3, 150), (4, 150))
    ]
    assert best_trial(record) == 3


def test_the_play_off_overrules_a_lucky_timing():
    rounds = {0: [120] * 9, 1: [105] * 9, 2: [100] * 9}
    best = find_best(play_off(play_off(timed(120, 90, 100), rounds), rounds))
    assert (best.trial, best.ties, best.rounds) == (2, (), 18)
    assert best.seconds == pytest.approx(100 * MICRO)
    assert best.over_written.value == pytest.approx(1.2)


def test_the_latest_play_off_counts_until_a_later_trial_beats_the_rest():
    record = play_off(timed(120, 90, 100), {1: [105] * 3, 2: [100] * 3})
    play_off(record, {1: [99] * 3, 2: [100] * 3}, part=1)
    assert best_trial(record) == 1
    extra = run(5).trials[3:]
    record.trials.append(Trial(extra[0].schedule, seconds=95 * MICRO))
    assert find_best(record).rounds == 3
    record.trials.append(Trial(extra[1].schedule, seconds=80 * MICRO))
    assert (best_trial(record), find_best(record).rounds) == (4, 0)


def test_pairing_sees_a_small_lead_through_noise_that_rounds_share():
    rng = np.random.default_rng(0)
    rounds = 100 * rng.uniform(1, 1.5, 20)
    levels = {0: 1.02, 1: 1.0, 2: 1.0}
    samples = {i: rounds * level * rng.normal(1, 0.003, 20) for i, level in levels.items()}
    best = find_best(play_off(timed(102, 100, 100), samples))
    assert {best.trial, *best.ties} == {1, 2}
    low, high = best.over_written.interval
    assert 1 < low < 1.02 < high < 1.04


def test_one_stall_does_not_hide_a_lead_but_is_a_reason_to_time_again():
    rng = np.random.default_rng(2)
    slow, fast = 110 * rng.normal(1, 0.01, 100), 100 * rng.normal(1, 0.01, 100)
    fast[40] = 5000
    ranking = Ranking(play_off(timed(110, 100), {0: slow, 1: fast}))
    assert ranking.speedup(0).interval == pytest.approx((1.1, 1.1), abs=0.015)
    assert ranking.in_doubt(1, than=0)


@pytest.mark.parametrize("period", [5, 30])
def test_a_schedule_pays_for_its_slow_iterations(period):
    ragged = [50 if turn % period else 100 * period for turn in range(100)]
    assert best_trial(play_off(timed(100, 50), {0: [100] * 100, 1: ragged})) == 0


def test_a_gain_that_the_search_contradicts_is_claimed_only_once_it_is_timed_again():
    rounds = {0: [300] * 20, 1: [100] * 20}
    record = play_off(timed(101, 100), rounds)
    assert find_best(record).over_written.tie
    assert Ranking(record).in_doubt(1, than=0)
    assert not Ranking(record).is_faster(1, than=0)
    assert Ranking(play_off(record, rounds)).is_faster(1, than=0)


def test_a_few_long_stalls_of_one_rival_prove_no_gain():
    rounds = {0: [80] * 7 + [9000, 7000, 8000, 6000], 1: [80] * 11}
    record = play_off(timed(2000, 80), rounds)
    assert find_best(record).over_written.tie


def test_a_gain_that_does_not_come_again_is_not_claimed():
    record = play_off(timed(101, 100), {0: [130] * 20, 1: [100] * 20})
    assert find_best(play_off(record, {0: [100] * 20, 1: [125] * 20})).over_written.tie


def test_equal_finalists_tie_and_the_interval_covers_the_true_speed_up():
    rng = np.random.default_rng(1)
    record = timed(130, *[100] * 8)
    all_tied = covered = 0
    for _ in range(100):
        record.retimes.clear()
        levels = enumerate([130, *[100] * 8])
        best = find_best(play_off(record, {i: m * rng.lognormal(0, 0.03, 15) for i, m in levels}))
        all_tied += best.ties != () and set(best.ties) == set(range(1, 9)) - {best.trial}
        covered += best.over_written.interval[0] <= 1.3 <= best.over_written.interval[1]
    assert all_tied >= 85
    assert covered >= 90


def test_without_a_play_off_the_interval_comes_from_the_errors():
    best = find_best(timed(120, 100, 100.2, 103))
    assert (best.trial, best.ties, best.rounds) == (1, (2,), 0)
    assert best.over_written.interval == pytest.approx((1.186, 1.211), abs=1e-3)
    assert find_best(timed(120, 100, error=None)).over_written.interval is None


@pytest.mark.parametrize("backend", ["sim", "replay"])
def test_the_luckiest_of_equal_schedules_is_no_speed_up(backend):
    records = (run(60, lambda _: 100, backend=backend, seed=seed) for seed in range(20))
    assert sum(not find_best(record).over_written.tie for record in records) <= 2


def test_the_written_program_and_the_baseline_each_get_a_speed_up():
    record = timed(150, 125, 100)
    record.trials[1] = replace(record.trials[1], purpose="baseline")
    best = find_best(record)
    assert (best.over_written.value, best.over_baseline.value) == pytest.approx((1.5, 1.25))

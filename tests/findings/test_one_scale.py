"""Journals of machines that drift, step and stall: every time shown is on one scale."""

import re
from contextlib import redirect_stderr
from dataclasses import replace
from io import StringIO

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dse.core.drift import corrected_roof, corrected_traces
from dse.core.journal import Part
from dse.core.statistic import estimate
from dse.core.trial import Retime
from dse.exploration.progress import Display
from dse.findings.finalists import Ranking, find_best
from tests.report.records import MICRO, live, run

COUNT = 48
PLAIN = live(run(COUNT, noise=0))  # Its times are the true ones.
TRUE = [trial.seconds for trial in PLAIN.trials]
FINALISTS = [0, *np.argsort(TRUE[1:], kind="stable")[:4] + 1]


def journal(slowness, stalls=0.0, spiked=(), early=False, seed=0):
    """`slowness` is the machine's at each trial, and then in the play-off.

    `stalls` is the share of samples that are hit, and the reference alone is hit beside the
    `spiked` trials. An `early` journal states tenth percentiles.
    """
    rng = np.random.default_rng(seed)

    def sample(trial, moment, count=30):
        hit = 1 + 20 * (rng.random(count) < stalls)
        return tuple(TRUE[trial] * slowness[moment] * rng.normal(1, 0.004, count) * hit)

    def stated(samples):
        return float(np.quantile(samples, 0.1)) if early else estimate(samples)[0]

    def retime(trial, purpose, moment):
        samples = sample(trial, moment)
        return Retime(int(trial), purpose, stated(samples), samples, moment)

    trials = []
    for index, trial in enumerate(PLAIN.trials):
        samples = sample(index, index)
        beside = stated(sample(0, index)) * (6 if index in spiked else 1) if index else None
        seconds, error = stated(samples), estimate(samples)[1]
        trials.append(replace(trial, seconds=seconds, samples=samples, error=error, beside=beside))
    retimes = [retime(0, "drift", moment) for moment in range(1, COUNT, 8)]
    retimes += [retime(trial, "final", COUNT) for trial in FINALISTS]
    part = Part(statistic="tenth percentile" if early else "mean")
    return replace(PLAIN, trials=trials, retimes=retimes, entries=[part, *PLAIN.entries[1:]])


@st.composite
def machines(draw):
    slowness = np.geomspace(1, draw(st.floats(0.4, 2.5)), COUNT + 1)
    for start in draw(st.lists(st.integers(1, COUNT), max_size=3)):
        slowness[start:] *= draw(st.floats(0.25, 4))
    return slowness


@settings(max_examples=40)
@given(
    machines(),
    st.sampled_from([0, 0.02, 0.4]),
    st.sets(st.integers(1, COUNT - 1), max_size=6),
    st.booleans(),
)
def test_no_time_is_far_under_its_samples_and_all_places_agree(slowness, stalls, spiked, early):
    record = journal(slowness, stalls, spiked, early)
    ranking, best = Ranking(record), find_best(record)
    for index, seconds in ranking.times.items():
        again = [s for each in record.retimes if each.trial == index for s in each.samples]
        assert seconds >= 0.66 * min([*record.trials[index].samples, *again])
    for index, seconds in ranking.finalists.items():
        assert seconds >= 0.66 * min(record.play_off.samples[index])
    # The program as written has one time, in the search and in the play-off.
    assert best.over_written.seconds == pytest.approx(ranking.times[0])
    for index, trace in corrected_traces(record).items():
        assert max(span.end for span in trace.spans) == pytest.approx(ranking.seconds(index))
    with redirect_stderr(StringIO()) as shown:
        Display("plain").update(record, COUNT, final=True)
    assert re.search(rf"best {best.seconds / MICRO:,.1f} us", shown.getvalue())


@settings(max_examples=30)
@given(st.floats(0.4, 2.5), st.integers(10, COUNT - 15), st.floats(0.2, 5), st.booleans())
def test_a_step_or_a_play_off_at_another_speed_changes_no_ratio(step, moment, at_the_end, early):
    slowness = np.ones(COUNT + 1)
    slowness[moment:], slowness[COUNT] = step, at_the_end
    record = journal(slowness, early=early)
    ranking = Ranking(record)
    scale = ranking.times[0] / TRUE[0]
    for index, seconds in [*ranking.times.items(), *ranking.finalists.items()]:
        assert seconds == pytest.approx(scale * TRUE[index], rel=0.02)
    # The ops were timed alone at the play-off's speed, and took 10 µs there.
    alone = corrected_roof(record).ops[0].seconds
    assert alone == pytest.approx(10 * MICRO * scale / at_the_end, rel=0.02)


def test_a_disturbed_reference_makes_no_trial_much_faster():
    times = Ranking(journal(np.ones(COUNT + 1), spiked={20})).times
    assert times[20] > 0.85 * TRUE[20]


def test_an_early_run_is_ranked_by_what_its_samples_pay():
    record = journal(np.ones(COUNT + 1), early=True)
    ragged = tuple(micros * MICRO for micros in [10, 200, 200, 200, 200] * 6)
    record.trials[7] = replace(record.trials[7], seconds=10 * MICRO, samples=ragged)
    assert Ranking(record).times[7] == pytest.approx(162 * MICRO, rel=0.02)

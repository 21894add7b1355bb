import numpy as np
import pytest

from dse.core.drift import corrected_trials, disagreements
from dse.core.record import Header, Record
from dse.core.schedule import Schedule, Step
from dse.core.trial import Retime, Trial
from tests import structures

SCHEDULE = Schedule(())


def record_of(speed, count=64, part=lambda index: 0):
    """Equal schedules on a machine whose slowness at each trial is `speed`."""
    record = Record(Header(structures.spmv(), "cpu", 2))
    for index in range(count + 1):
        if index % 8 == 0:
            record.retimes.append(Retime(0, "drift", speed(index), (), index, part=part(index)))
        if index < count:
            record.trials.append(Trial(SCHEDULE, "ok", speed(index), part=part(index)))
    return record


def spread(trials):
    seconds = [trial.seconds for trial in trials]
    return max(seconds) / min(seconds)


def test_a_steady_drift_is_divided_out():
    record = record_of(lambda index: 1 + index / 128)
    assert spread(record.trials) > 1.45
    assert spread(corrected_trials(record)[8:-8]) < 1.01


def test_one_disturbed_retiming_rescales_nothing():
    record = record_of(lambda index: 1.0)
    record.retimes[3] = Retime(0, "drift", 5.0, (), 24)
    assert spread(corrected_trials(record)) == pytest.approx(1)


@pytest.mark.parametrize(("factor", "expected"), [(1.02, 0), (1.3, 1)])
def test_parts_are_put_on_one_scale_and_a_real_gap_is_told(factor, expected):
    record = record_of(lambda index: factor if index >= 32 else 1, part=lambda index: index >= 32)
    assert np.isclose(spread(corrected_trials(record)), 1)
    assert ["1.3 times" in sentence for sentence in disagreements(record)] == [True] * expected


def test_renamed_streams_and_reused_events_give_equal_schedules():
    def steps(first, second, event, other):
        yield from (
            Step.run("a", first),
            Step.record(event, first),
            Step.stream_wait(event, second),
        )
        yield from (Step.run("b", second), Step.record(other, second), Step.host_wait(other))

    assert Schedule.of(steps(5, 2, 7, 7)) == Schedule.of(steps(0, 1, 0, 1))
    assert Schedule.of(steps(0, 0, 0, 1)) != Schedule.of(steps(0, 1, 0, 1))


def test_a_reference_timed_within_a_trial_overrides_the_retimings():
    record = record_of(lambda index: 2.0)
    record.trials[5] = Trial(SCHEDULE, "ok", 2.2, beside=2.2)
    assert corrected_trials(record)[5].seconds == pytest.approx(2.0)

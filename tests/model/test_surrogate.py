import random
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.optimize import check_grad

from dse.core.trial import Trial
from dse.measure.sim import SimBench, choose_platform
from dse.model.surrogate.gaussian import Process
from dse.model.surrogate.learner import Learner
from dse.model.surrogate.population import Population
from dse.model.threads import one_thread
from dse.model.timeline.prior import Prior
from dse.space.generated import GeneratedSpace
from tests import structures
from tests.rulebook.records import (
    comes_before,
    grouped_halo,
    spmv_sample,
    spmv_schedules,
    stream_of,
)

SPMV = structures.spmv()


@cache
def population():
    return Population(GeneratedSpace(SPMV, 2), spmv_schedules(), 0)


def learned(trials):
    learner = Learner(population(), 0)
    with one_thread():
        learner.learn(trials, 3)
    return learner


def miss(learner, cost):
    truth = np.log([cost(schedule) for schedule in spmv_schedules()[::7]])
    return np.sqrt(np.mean((learner.predict(spmv_schedules()[::7]).mean - truth) ** 2))


def unphysical(schedule):
    """Overlap makes it slower, and so does an order that moves no work."""
    overlap = stream_of(schedule, "y_local") != stream_of(schedule, "y_remote")
    return (1 + 0.4 * overlap) * (1 + 0.2 * comes_before(schedule, "wait_recv", "wait_send"))


@pytest.mark.parametrize("unit", [1.0, 1e4])
def test_the_timeline_is_trusted_where_it_fits_whatever_the_unit_of_time(unit):
    bench = SimBench(SPMV, choose_platform(SPMV, None), 0)
    learner = learned([Trial(s, seconds=unit * bench.seconds(s)) for s in spmv_sample(40, 0)])
    assert learner.model.trust > 0.95
    assert miss(learner, lambda schedule: unit * bench.seconds(schedule)) < 0.025


def test_the_statistical_model_takes_over_where_the_timeline_cannot_fit():
    learner = learned([Trial(s, seconds=unphysical(s)) for s in spmv_sample(40, 0)])
    assert learner.model.trust < 0.05
    assert miss(learner, unphysical) < 0.02


def test_a_timing_with_a_large_error_counts_for_little():
    trials = [Trial(s, seconds=unphysical(s), error=0.005) for s in spmv_sample(40, 0)]
    for index in range(4):
        trials[index] = replace(trials[index], seconds=2 * trials[index].seconds, error=1.5)
    trusted = [replace(trial, error=0.005) for trial in trials]
    assert miss(learned(trials), unphysical) < miss(learned(trusted), unphysical) / 3


def test_it_learns_which_schedules_fail():
    def fails(schedule):
        return comes_before(schedule, "y_local", "pack")

    trials = [Trial(s, "failed") if fails(s) else Trial(s, seconds=1.0) for s in spmv_sample(40, 1)]
    chances = learned(trials).chance_of_working(spmv_schedules())
    assert list(chances < 0.5) == list(map(fails, spmv_schedules()))


def test_like_ops_share_their_unknowns():
    assert Prior(grouped_halo(26)).size == Prior(grouped_halo(2)).size < 60


def test_the_gradient_of_the_evidence():
    rng = np.random.default_rng(0)
    features = (rng.random((15, 6)) < 0.5).astype(float)
    arguments = features, rng.standard_normal(15), np.diag(rng.random(15))
    process = Process(np.full(6, 0.3), 1.0, 0.1)
    point = np.array([random.Random(n).gauss(0, 0.5) for n in range(9)])
    loss, slope = (lambda x, part=part: process._loss(x, *arguments)[part] for part in (0, 1))
    assert check_grad(loss, slope, point) < 1e-4

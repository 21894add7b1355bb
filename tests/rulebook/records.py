"""Records with made-up times, for testing what is learned from them."""

import random
from dataclasses import replace
from functools import cache

import numpy as np

from dse.core.record import Header, Record
from dse.core.trial import Trial
from dse.space.base import all_schedules, draw
from dse.space.generated import GeneratedSpace
from tests import structures


@cache
def spmv_schedules():
    return list(all_schedules(GeneratedSpace(structures.spmv(), 2)))


def spmv_sample(count, seed):
    return random.Random(seed).sample(spmv_schedules(), count)


def drawn(structure, streams, count, seed=0):
    space, rng = GeneratedSpace(structure, streams), random.Random(seed)
    return list(dict.fromkeys(draw(space, rng) for _ in range(count)))


def grouped_halo(neighbours):
    halo = structures.halo(neighbours)
    ops = [replace(op, group=op.name.rpartition("_")[0] or None) for op in halo.ops]
    return replace(halo, ops=tuple(ops))


def noisy_record(structure, schedules, cost, noise=0.02, seed=0, streams=2):
    factors = np.exp(np.random.default_rng(seed).normal(0, noise, len(schedules)))
    trials = [Trial(s, seconds=cost(s) * f) for s, f in zip(schedules, factors, strict=True)]
    return Record(Header(structure, "sim", streams), trials)


def comes_before(schedule, first, second):
    return schedule.order.index(first) < schedule.order.index(second)


def stream_of(schedule, op):
    return next(step.stream for step in schedule.steps if step.op == op)

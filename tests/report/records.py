"""Records with known times, for the tests of the analysis and the reports."""

import random
from dataclasses import replace

import numpy as np

from dse.core.journal import End, OpAlone, Part, Roof, Traced
from dse.core.record import Header, Record
from dse.core.structure import Structure
from dse.core.trial import Retime, Trial
from dse.model.timeline.explain import timeline_on
from dse.model.timeline.platform import Platform
from dse.model.timeline.ranks import Ranks
from dse.space.base import draw
from dse.space.encoding import arrange
from dse.space.generated import GeneratedSpace
from tests import structures

MICRO = 1e-6


def before(schedule, first, second):
    return schedule.order.index(first) < schedule.order.index(second)


def planted(schedule):
    """In µs: 20 more if y_local follows post_send, and 8 more if post_recv does."""
    late = before(schedule, "post_send", "y_local")
    return 100 + 20 * late + 8 * before(schedule, "post_send", "post_recv")


def run(count=60, micros=planted, structure=None, noise=0.003, backend="cpu", streams=2, seed=0):
    """A finished run, whose first trial is the program as written.

    Its schedules are its whole space, which spares the rules the fitting of a model.
    """
    structure = structure or structures.spmv()
    space, rng = GeneratedSpace(structure, streams), random.Random(seed)
    drawn = [arrange(space), *(draw(space, rng) for _ in range(2 * count))]
    schedules = tuple(dict.fromkeys(drawn))[:count]
    trials = []
    for index, schedule in enumerate(schedules):
        seconds = micros(schedule) * MICRO * (1 + rng.gauss(0, noise))
        purpose = "search" if index else "written"
        trials.append(Trial(schedule, seconds=seconds, error=noise * seconds, purpose=purpose))
    header = Header(structure, backend, streams, 2, strategy="random", candidates=schedules or None)
    return Record(header, trials, [], [Part(budget=count, hosts=["node0"]), End("budget")])


def live(record, platform=None):
    """Add what a live run ends with: traces of its fastest and slowest trials, and a roofline."""
    timed = [index for index, trial in enumerate(record.trials) if trial.seconds]
    ranked = sorted(timed, key=lambda index: record.trials[index].seconds)
    structure = record.header.structure
    for index in {ranked[0], ranked[-1]}:
        spans = timeline_on(Ranks(structure, platform or Platform()), record.trials[index].schedule)
        record.entries.append(Traced(index, spans))
    ops = structure.active_ops(record.trials[ranked[0]].schedule.choices)
    kernels = {op.name: (10, 1e4, 5e4) for op in ops if op.kind == "kernel"}
    return with_roofline(record, kernels, ranked[0])


def with_roofline(record, kernels, trial=0):
    """`kernels` gives µs alone, flops and bytes. The roof is 10 kB and 100 kflop a µs."""
    ops = [OpAlone(name, micros * MICRO, *work) for name, (micros, *work) in kernels.items()]
    rates = {"bandwidth": 1e10, "flops": 1e11}
    domains = [{"name": "node0, NUMA node 0", "ranks": [0, 1], **rates}]
    record.entries.append(Roof(trial, ops=ops, method="Made up.", domains=domains, **rates))
    return record


def play_off(record, rounds, part=0):
    """`rounds` gives each finalist's µs in every round."""
    for trial, micros in rounds.items():
        samples = tuple(value * MICRO for value in micros)
        seconds = float(np.mean(samples))
        after = len(record.trials)
        record.retimes.append(Retime(trial, "final", seconds, samples, after, part=part))
    return record


def fail(record, index, status, message=""):
    trial = record.trials[index]
    record.trials[index] = replace(trial, status=status, seconds=None, error=None, message=message)
    return record


def renamed(structure, names):
    ops = tuple(replace(op, name=names.get(op.name, op.name)) for op in structure.ops)
    edges = tuple(
        replace(e, before=names.get(e.before, e.before), after=names.get(e.after, e.after))
        for e in structure.edges
    )
    return Structure(structure.name, ops, edges, structure.decisions)

"""Simulated machines that the search's model cannot match, to check that nothing fits one table."""

import math
import random
from dataclasses import replace
from itertools import pairwise

from dse.core.record import Header, Record
from dse.core.schedule import Schedule
from dse.core.structure import Structure
from dse.core.trial import Trial
from dse.exploration.building import build_without_mpi
from dse.exploration.options import Options
from dse.measure.sim import SimBench
from dse.model.timeline.platform import DEFAULTS, FRACTIONS, Platform
from dse.programs.spmv import spmv
from dse.records.observed import observed_structure
from dse.space.base import all_schedules
from dse.space.generated import GeneratedSpace


class HiddenMachine:
    """A random platform, where every op has a time of its own, with two effects on top.

    A launch on another stream than the last one costs extra, and so does each of some random pairs
    of ops when they come in one order. The timeline model has neither effect.
    """

    def __init__(self, structure: Structure, seed: int, noise: float, clash: float) -> None:
        self._clash = clash
        rng = random.Random(f"machine {seed}")
        settings = {
            key: rng.random() if key in FRACTIONS else value * rng.lognormvariate(0, 0.6)
            for key, value in DEFAULTS.items()
        }
        ops = {}
        for op in structure.ops:
            size = rng.lognormvariate(0, 0.8)
            if op.on_stream:
                work = 3e-6 + (op.bytes or 0) / 1e11
                ops[op.name] = {"seconds": work * size, "share": rng.uniform(0.2, 1)}
            else:
                ops[op.name] = {"seconds": 1e-6 * size, "lag": 1e-6 * rng.lognormvariate(0, 1)}
        platform = Platform("a hidden machine", settings | {"noise": noise}, ops)
        self._bench = SimBench(structure, platform, seed)
        self._switch = 0.3 * settings["launch"]
        self._pairs = [rng.sample(structure.op_names, 2) for _ in range(6)]

    def measure(self, schedule: Schedule) -> Trial:
        trial = self._bench.measure(schedule)
        seconds = (trial.seconds or 0) + self.seconds(schedule) - self._bench.seconds(schedule)
        return replace(trial, seconds=seconds, samples=(seconds,))

    def seconds(self, schedule: Schedule) -> float:
        """With no noise."""
        streams = [step.stream for step in schedule.steps if step.op and step.stream is not None]
        switches = sum(a != b for a, b in pairwise(streams))
        place = {op: index for index, op in enumerate(schedule.order)}
        clashes = sum(place[a] < place[b] for a, b in self._pairs)
        return (self._bench.seconds(schedule) + switches * self._switch) * math.exp(
            self._clash * clashes
        )


def simulated_table(seed: int) -> Record:
    """Every schedule of the bundled SpMV on a hidden machine, with no roles or telling names."""
    rows = (20_000, 80_000, 300_000)[seed % 3]
    structure = build_without_mpi(Options(spmv, {"rows": rows}), 4).plan.structure
    machine = HiddenMachine(structure, seed, noise=0.01, clash=0.06)
    codes = random.Random(seed).sample(range(100, 1000), len(structure.ops))
    names = {op: f"op{code}" for op, code in zip(structure.op_names, codes, strict=True)}
    trials = [
        replace(
            machine.measure(schedule),
            schedule=Schedule.of(s._replace(op=s.op and names[s.op]) for s in schedule.steps),
        )
        for schedule in all_schedules(GeneratedSpace(structure, 2))
    ]
    observed = observed_structure(f"simulated-{seed}", [trial.schedule for trial in trials])
    return Record(Header(observed, "sim", 2), trials)

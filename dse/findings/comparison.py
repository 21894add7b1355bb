"""Test each run's rules and best schedule in the other runs of the same program."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, combinations, permutations, zip_longest
from typing import Literal, NamedTuple

import numpy as np
from scipy.stats import mannwhitneyu

from dse.core.record import Record
from dse.core.schedule import Schedule
from dse.errors import InputError
from dse.features import Wording
from dse.features.evaluation import follows
from dse.features.keys import Answer
from dse.findings import likeness
from dse.findings.effects import NEGLIGIBLE
from dse.findings.finalists import Ranking, find_best, ok_times
from dse.findings.findings import analyse
from dse.findings.timelines import Model

Verdict = Literal["holds", "flips", "fades", "untested"]
_FEWEST = 3  # Schedules on each side of a comparison.
# One-sided. To find a flip among many rules takes more evidence than to confirm one rule.
_TO_FIND, _TO_CONFIRM = 0.01, 0.05


class Outcome(NamedTuple):
    """In one run: the median time of the schedules that follow a rule, over that of the rest."""

    change: float | None  # The ratio less 1. None if either side has too few schedules.
    direction: int  # -1 is clearly faster, 1 clearly slower, and 0 neither.
    support: int


@dataclass(frozen=True)
class Claim:
    """A rule of the fastest or slowest class, or one question of a tree."""

    label: str  # FAST, SLOW or the like; for a question, DECISION.
    lines: Sequence[str]
    given: Sequence[str]  # For a question, the answers above it.
    origin: int
    outcomes: tuple[Outcome, ...]  # By run.

    @property
    def verdict(self) -> Verdict:
        home = self.outcomes[self.origin].direction
        directions = {outcome.direction for outcome in self.outcomes if outcome.change is not None}
        if -home in directions:
            return "flips"
        if 0 in directions:
            return "fades"
        return "untested" if any(each.change is None for each in self.outcomes) else "holds"


class Crossing(NamedTuple):
    """What the best schedule of the run `origin` loses against the best of the run `target`."""

    origin: int
    target: int
    # `matched` is the fastest trial with the same order and streams of the shared ops.
    source: Literal["timed", "matched", "predicted", "unavailable"]
    loss: float | None = None
    seconds: float | None = None
    trial: int | None = None  # In the target.
    reason: str = ""  # Why it is unavailable.


class Side:
    """One run of a comparison."""

    def __init__(self, name: str, record: Record, renamed: Mapping[str, str]) -> None:
        best = find_best(record)
        if best is None:
            raise InputError(f"{name} has no timed schedule to compare.")
        self.name, self.record, self.best = name, record, best
        self.renamed = renamed  # A table's ops, and the names that they go by here.
        self.structure = record.header.structure
        self.times = ok_times(record)
        self.schedules = [record.trials[index].schedule for index in self.times]
        self.seconds = np.array(list(self.times.values()))
        self.book = analyse(record, validate=False).book
        self.model = Model(record)

    @property
    def winner(self) -> Schedule:
        return self.record.trials[self.best.trial].schedule

    def outcome(
        self, conditions: Sequence[Answer], given: Sequence[Answer], expected: int = 0
    ) -> Outcome:
        among = follows(given, self.structure, self.schedules)
        inside = among & follows(conditions, self.structure, self.schedules)
        follow, rest = self.seconds[inside], self.seconds[among & ~inside]
        if min(len(follow), len(rest)) < _FEWEST:
            return Outcome(None, 0, len(follow))
        change = float(np.median(follow) / np.median(rest)) - 1
        way = "greater" if change > 0 else "less"
        chance = mannwhitneyu(follow, rest, alternative=way, method="asymptotic").pvalue
        needed = _TO_CONFIRM if change * expected > 0 else _TO_FIND
        clear = abs(change) >= NEGLIGIBLE and chance < needed
        return Outcome(change, int(np.sign(change)) if clear else 0, len(follow))


@dataclass(frozen=True)
class Comparison:
    sides: tuple[Side, ...]
    claims: tuple[Claim, ...]  # Weightiest first within each run, with the runs taking turns.
    crossings: tuple[Crossing, ...]
    unshared: tuple[str, ...]  # Staging copies that some runs lack.


def compare(records: Sequence[tuple[str, Record]]) -> Comparison:
    if len(records) < 2:
        raise InputError(f"A comparison needs two or more runs or tables, but got {len(records)}.")
    structures = [record.header.structure for _, record in records]
    model = min(structures, key=lambda structure: structure.observed)
    matched = [(name, *likeness.by_shape(record, model)) for name, record in records]
    for (a, first, _), (b, second, _) in combinations(matched, 2):
        if found := list(likeness.differences(a, first.header, b, second.header)):
            raise InputError(f"{a} and {b} are different programs: {'; '.join(found[:4])}.")
    sides = tuple(Side(*each) for each in matched)
    names = [set(side.structure.op_names) for side in sides]
    unshared = set.union(*names) - set.intersection(*names)
    turns = zip_longest(*(_claims(sides, origin, unshared) for origin in range(len(sides))))
    claims: dict[object, Claim] = {}
    for claim in filter(None, chain.from_iterable(turns)):
        # Equal outcomes in every run mean the same schedules, however the conditions are worded.
        claims.setdefault(claim.outcomes, claim)
    pairs = permutations(range(len(sides)), 2)
    crossings = tuple(_crossing(sides, origin, target) for origin, target in pairs)
    return Comparison(sides, tuple(claims.values()), crossings, tuple(sorted(unshared)))


def _claims(sides: Sequence[Side], origin: int, unshared: set[str]) -> Iterator[Claim]:
    side = sides[origin]
    book, wording = side.book, Wording(side.structure)
    # A rule of a middle class claims to be neither fast nor slow, so it cannot flip.
    outer = (book.classes[0].name, book.classes[-1].name)
    rules = sorted((r for r in book.rules if r.class_name in outer), key=lambda r: -r.support)
    candidates: list[tuple[str, Sequence[Answer], Sequence[Answer]]]
    candidates = [(rule.class_name, rule.conditions, ()) for rule in rules]
    for key, given in book.questions:
        faster = side.outcome([(key, True)], given).direction < 0
        candidates.append(("DECISION", ((key, faster),), given))

    def shared(answers: Sequence[Answer]) -> list[Answer]:
        return [(key, truth) for key, truth in answers if unshared.isdisjoint(wording.ops(key))]

    for label, advice, above in candidates:
        conditions, context = shared(advice), shared(above)
        if direction := side.outcome(conditions, context).direction:
            outcomes = tuple(each.outcome(conditions, context, direction) for each in sides)
            yield Claim(label, wording.lines(conditions), wording.lines(context), origin, outcomes)


def _crossing(sides: Sequence[Side], origin: int, target: int) -> Crossing:
    schedule, there = sides[origin].winner, sides[target]
    values = {decision.name: decision.values for decision in there.structure.decisions}
    for name, value in schedule.decisions.items():
        if value not in values[name]:
            return Crossing(origin, target, "unavailable", reason=f"{name} cannot be {value} there")
    if not there.structure.allows(schedule.decisions):
        return Crossing(origin, target, "unavailable", reason="a restriction rules it out there")
    trials = there.record.trials
    direct = set(schedule.order) == {op.name for op in there.structure.active_ops(schedule.choices)}
    if direct:
        twins = [index for index, trial in enumerate(trials) if trial.schedule == schedule]
    else:
        ops = likeness.shared_ops(there.structure)
        wanted = likeness.outline(schedule, ops)
        twins = [i for i in there.times if likeness.outline(trials[i].schedule, ops) == wanted]
    if timed := [index for index in twins if index in there.times]:
        nearest = min(map(Ranking(there.record).speedup, timed), key=lambda s: s.value)
        source: Literal["timed", "matched"] = "timed" if direct else "matched"
        return Crossing(origin, target, source, nearest.value - 1, nearest.seconds, nearest.trial)
    if twins:
        reason = f"its status there is {trials[twins[0]].status}"
        return Crossing(origin, target, "unavailable", trial=twins[0], reason=reason)
    if not direct:
        schedule = likeness.restaged(schedule, there.record.header)
    # Both times come from the model, so that its bias cancels.
    ratio = there.model.seconds(schedule) / there.model.seconds(there.winner)
    return Crossing(origin, target, "predicted", ratio - 1, ratio * there.best.seconds)

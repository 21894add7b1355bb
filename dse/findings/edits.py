"""A few edits that lead from the user's own schedule to nearly the best one.

One search over chains of moves serves twice. During a run, a model prices the schedules that are
not yet timed, and the run times those on the best chain. A report then takes the best chain whose
every schedule has a time, so it needs nothing but the trials.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from dse.core.record import Record
from dse.core.schedule import Schedule
from dse.core.structure import Structure
from dse.core.trial import Trial
from dse.edits.moves import Move, moves, tidy_syncs
from dse.edits.sketch import Builder, Sketch

MOST_EDITS = 5
_BEAM, _MOST_EXPANDED = 3, 50
_LEAST_PRICE = 0.003  # Of a move, as a share of the time.
_HASTE = 0.1  # What it counts for that the gains come early.
_DOUBT = 0.5  # Of the price, so that no trial goes to a mere twin of a move that is timed.
_CHARACTER = 1e-5  # Of moves that gain alike, the one with fewer words is taken.


class Link(NamedTuple):
    move: Move
    schedule: Schedule
    log: float  # Its log time, or else a guess.
    timed: bool


class Edit(NamedTuple):
    text: str
    where: str  # file:line; empty for a recording that has no source.
    trial: int  # The schedule with this edit and all earlier ones.
    seconds: float


class Planner:
    """`guess` predicts log times. Without it, only schedules with a time are considered."""

    def __init__(
        self,
        builder: Builder,
        start: Trial,
        target: Schedule,
        guess: Callable[[Sequence[Schedule]], Iterable[float]] | None = None,
        most_moves: int | None = None,
    ) -> None:
        self._builder, self._start, self._target = builder, start.schedule, Sketch.of(target)
        self._guess, self._most_moves = guess, most_moves
        self.root = builder.sketch(self._start)
        if self.root is None and "any_syncs" in start.notes:  # The user has none to redo.
            self.root = Sketch.of(self._start, builder.kernels)
        self._guesses = {self._start: next(iter(guess([self._start])))} if guess else {}
        self._children: dict[Sketch | None, list[tuple[Move, Schedule]]] = {}

    def chain(
        self, logs: Mapping[Schedule, float | None], noise: float, untimed: int = 0
    ) -> list[Link]:
        """The best, with at most so many untimed schedules. A failed one's log time is None."""
        price, first = max(noise, _LEAST_PRICE), logs[self._start] or 0.0

        def cost(links: list[Link]) -> float:
            levels = [first, *(link.log for link in links)]
            late = (sum(levels[1:]) + (MOST_EDITS - len(links)) * levels[-1]) / MOST_EDITS
            words = sum(len(link.move.text) for link in links)
            total = levels[-1] + _HASTE * late + price * len(links) + _CHARACTER * words
            # A move before a larger gain is joined to it, or else stands out of order or ends all.
            for n, (one, other) in enumerate(pairwise(links)):
                small, large = levels[n] - one.log, one.log - other.log
                if small < large and not one.move.then(other.move).fits:
                    total += large if small < price else price
            return total

        def longer(links: list[Link]) -> Iterable[list[Link]]:
            parent, log = (links[-1].schedule, links[-1].log) if links else (self._start, first)
            sketch = links[-1].move.sketch if links else self.root
            most = min(_MOST_EXPANDED, self._most_moves or _MOST_EXPANDED)
            spent = len(self._children) >= most and sketch not in self._children
            if spent and not all(link.timed for link in links):
                return
            may_guess = sum(not link.timed for link in links) < untimed
            for move, schedule in self._moves_from(sketch):
                if (known := logs.get(schedule)) is not None:
                    yield [*links, Link(move, schedule, known, True)]
                elif may_guess and schedule not in logs:
                    # The model is trusted with the change alone.
                    change = self._guesses[schedule] - self._guesses[parent] + _DOUBT * price
                    yield [*links, Link(move, schedule, log + change, False)]

        best: list[Link] = []
        beam = [best]
        for _ in range(MOST_EDITS):
            ranked = sorted((chain for links in beam for chain in longer(links)), key=cost)
            best = min([best, *ranked[:1]], key=cost)
            beam = self._varied(ranked)
        return best

    def _varied(self, ranked: list[list[Link]]) -> list[list[Link]]:
        """The best chains, and some that may pay later: a sync or a stream often does."""
        kept: dict[object, list[Link]] = {}
        seen = set()
        for links in ranked:
            last = links[-1]
            # Moves that change nothing would fill the beam with one chain's copies.
            if (mark := (round(last.log, 3), last.move.kind, last.timed)) not in seen:
                seen.add(mark)
                room = len(kept) < (_BEAM if self._guess else 4 * _BEAM)
                kind = "timed" if all(link.timed for link in links) else last.move.kind
                if room or kind != "order":
                    kept.setdefault(last.move.sketch if room else kind, links)
        return list(kept.values())

    def _moves_from(self, sketch: Sketch | None) -> list[tuple[Move, Schedule]]:
        if sketch not in self._children:
            if sketch is None:
                found = tidy_syncs(self._builder, Sketch.of(self._start))
            else:
                found = moves(self._builder, sketch, self._target)
            if self._most_moves and len(found) > self._most_moves:
                found = sorted(found, key=self._distance)[: self._most_moves]
            built = ((move, self._builder.schedule(move.sketch)) for move in found)
            children = self._children[sketch] = [(m, s) for m, s in built if s is not None]
            fresh = list(dict.fromkeys(s for _, s in children if s not in self._guesses))
            if self._guess and fresh:
                self._guesses.update(zip(fresh, self._guess(fresh), strict=True))
        return self._children[sketch]

    def _distance(self, move: Move) -> float:
        """From the target. Changes of order are the many, so they are the ones to be thinned."""
        if move.kind != "order":
            return -1
        goal = {op: place for place, (op, _) in enumerate(self._target.launches)}
        return sum(abs(goal.get(op, n) - n) for n, (op, _) in enumerate(move.sketch.launches))


def starting_point(record: Record) -> Schedule | None:
    """The user's own schedule. A recording may have none, and then its plainest stands in."""
    if (own := record.baseline) is not None:
        return record.trials[own].schedule
    if record.header.backend != "replay":
        return None
    failed = {trial.schedule for trial in record.trials if trial.status != "ok"}
    offered = record.header.candidates or [trial.schedule for trial in record.trials]
    return _plainest(record.header.structure, [each for each in offered if each not in failed])


def _plainest(structure: Structure, schedules: Sequence[Schedule]) -> Schedule | None:
    place = {op: index for index, op in enumerate(structure.op_names)}
    defaults = {(decision.name, decision.default) for decision in structure.decisions}

    def oddness(schedule: Schedule) -> tuple[object, ...]:
        changed = len({*schedule.choices, *schedule.parameters} - defaults)
        order = [place[op] for op in schedule.order]
        late_syncs = [step.op is None for step in schedule.steps]
        return changed, schedule.stream_count, order, late_syncs, repr(schedule[1:])

    return min(schedules, key=oddness, default=None)


def timed_chain(
    record: Record, times: Mapping[int, float], start: int, noise: float
) -> tuple[Sketch | None, list[tuple[Move, int]]]:
    """The start's sketch, and the best chain of moves among timed schedules, with their trials."""
    trials, header = record.trials, record.header
    rows = {trials[index].schedule: index for index in times}
    # The moves on offer depend on the target, so it is the one that the run aimed at.
    aims = [trial.notes.get("toward", -1) for trial in trials if trial.purpose == "edit"]
    target = aims[-1] if aims and aims[-1] in times else min(times, key=times.__getitem__)
    first = trials[start].schedule
    builder = Builder(header.structure, max(header.streams, first.stream_count), rows)
    planner = Planner(builder, trials[start], trials[target].schedule)
    chain = planner.chain({s: math.log(times[index]) for s, index in rows.items()}, noise)
    return planner.root, [(link.move, rows[link.schedule]) for link in chain]


def worth_making(
    chain: Sequence[tuple[Move, int]],
    start: int,
    seconds: Callable[[int], float],
    gains: Callable[[int, int], bool],
) -> list[Edit]:
    """Edits whose `gains` are real. A move that only prepares for the next one is joined to it."""
    steps: list[tuple[Move, int]] = []

    def before(position: int) -> int:
        return steps[position - 1][1] if position else start

    def saving(position: int) -> float:
        return seconds(before(position)) - seconds(steps[position][1])

    for step in chain:
        steps.append(step)
        while (last := len(steps) - 1) > 0:
            (first, middle), (second, trial) = steps[-2:]
            slight = not gains(before(last - 1), middle)
            joined = first.then(second)
            if not joined.fits or not (slight or saving(last) > saving(last - 1)):
                break
            steps[-2:] = [(joined, trial)]
    edits = []
    for position, (move, trial) in enumerate(steps):
        if not gains(before(position), trial):
            break
        edits.append(Edit(move.text, move.where, trial, seconds(trial)))
    return edits

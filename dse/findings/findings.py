"""Everything that a report says, worked out once and when needed. Read this file first."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dse.core.journal import Traced
from dse.core.record import Record
from dse.core.schedule import Schedule, Value
from dse.edits.diff import Diff
from dse.findings import effects, health
from dse.findings.finalists import Best, find_best, ok_times
from dse.findings.floor import Floor, Roofline, measured_floor, modelled_floor, roofline
from dse.findings.recipe import Recipe, recipe_of
from dse.findings.route import Route, route, route_diffs
from dse.findings.timelines import Model, Timeline, timelines
from dse.rulebook.learning import learn_rules
from dse.rulebook.types import RuleBook
from dse.rules.arrays import Floats

# Above this share of an iteration, the cost of launches could change what is fastest.
LARGE_LAUNCH_SHARE = 0.2


@dataclass(frozen=True)
class Findings:
    record: Record
    times: Mapping[int, float]  # Of the `ok` trials, by index, with drift divided out.
    progress: health.Progress
    noise: health.Noise
    warnings: tuple[str, ...]  # From the launches.
    book: RuleBook
    route: Route | None
    best: Best | None  # With no `ok` trial, this and all below it are empty.

    def with_status(self, *statuses: str) -> list[int]:
        return [i for i, trial in enumerate(self.record.trials) if trial.status in statuses]

    def decisions(self, trial: int) -> dict[str, Value]:
        """A trial's choices and parameters, less those that have only one value."""
        decisions = self.record.header.structure.decisions
        fixed = {each.name for each in decisions if len(each.values) == 1}
        made = self.record.trials[trial].schedule.decisions
        return {name: value for name, value in made.items() if name not in fixed}

    @property
    def is_tuning(self) -> bool:
        """A recording of one op has parameters, but no order and no timeline."""
        structure = self.record.header.structure
        return structure.observed and len(structure.ops) == 1

    @cached_property
    def rules_met(self) -> dict[int, int]:
        """By trial, the number of the rule that the user's own schedule and the edited one meet."""
        trials = list(_own_and_edited(self.record, self.route)) if self.book.rules else []
        schedules = [self.record.trials[index].schedule for index in trials]
        indices = self.book.assign(self.record.header.structure, schedules)
        return {trial: index + 1 for trial, index in zip(trials, indices, strict=True)}

    @cached_property
    def diffs(self) -> tuple[Diff, ...]:
        """One for each edit of the route."""
        return route_diffs(self.record, self.route) if self.route else ()

    @cached_property
    def recipe(self) -> Recipe | None:
        return recipe_of(self.record, self.route) if self.book.rules else None

    @cached_property
    def leading(self) -> tuple[effects.Effect, ...]:
        return effects.leading_effects(self.book, self.record.header.structure, *self._ranked)

    @cached_property
    def without_effect(self) -> tuple[str, ...]:
        asked = self.recipe.answers if self.recipe else ()
        return effects.without_effect(self.book, asked, self.record.header.structure, *self._ranked)

    @cached_property
    def tied_values(self) -> dict[str, list[Value]]:
        """For the best schedule's decisions, the other values in schedules that tie with it."""
        if self.best is None:
            return {}
        best, *rivals = (self.record.trials[i].schedule for i in (self.best.trial, *self.best.ties))
        seen = {pair for each in rivals for pair in each.decisions.items()}
        seen -= best.decisions.items()
        decisions = (d for d in self.record.header.structure.decisions if d.name in best.decisions)
        tied = {d.name: [v for v in d.values if (d.name, v) in seen] for d in decisions}
        return {name: values for name, values in tied.items() if values}

    @cached_property
    def timelines(self) -> tuple[Timeline, ...]:
        """The best, then a slow one from the same source."""
        if self.best is None or self.is_tuning:
            return ()
        traced = {line.trial for line in self.record.lines(Traced) if line.spans} & {*self.times}
        others = (traced if self.best.trial in traced else {*self.times}) - {self.best.trial}
        slowest = sorted(others, key=self.times.__getitem__)[-1:]
        return timelines(self.record, self._model, [self.best.trial, *slowest])

    @cached_property
    def before_and_after(self) -> tuple[Timeline, ...]:
        if not self.route or not self.route.edits or self.is_tuning:
            return ()
        return timelines(self.record, self._model, [self.route.start, self.route.edits[-1].trial])

    @cached_property
    def roofline(self) -> Roofline | None:
        return roofline(self.record) if self.best else None

    @cached_property
    def floor(self) -> Floor | None:
        record, best = self.record, self.best
        if best is None or self.is_tuning:
            return None
        fastest = min(best.seconds, *self.times.values())
        if self.roofline:
            return measured_floor(record, self.roofline, fastest)
        winner = record.trials[best.trial].schedule
        structure = self._model.busiest_rank(winner)
        return modelled_floor(structure, self._model.platform, best.trial, winner, fastest)

    @property
    def model(self) -> str | None:
        """Describes the timeline model, if the floor or a timeline came from it."""
        modelled = self.floor and (self.floor.modelled or not all(t.traced for t in self.timelines))
        return self.platform if modelled else None

    @property
    def platform(self) -> str:
        return self._model.platform.description

    @property
    def launch_share(self) -> float | None:
        """The share of the best schedule's trace that went on launches and event calls."""
        if not self.record.lines(Traced) or not self.timelines or not self.timelines[0].traced:
            return None
        return self.timelines[0].launching / self.timelines[0].seconds

    @property
    def called_back(self) -> tuple[str, ...]:
        """The ops that the native executor left to Python, in any trial."""
        return tuple(dict.fromkeys(op for trial in self.record.trials for op in trial.called_back))

    @property
    def fits_in_cache(self) -> bool:
        """Whether a GPU's cache holds all of the best schedule's buffers."""
        devices = self.record.header.environment.get("devices") or ()
        cache = min((d.get("cache_bytes", 0) for d in devices if isinstance(d, dict)), default=0)
        return self.roofline is not None and 0 < self.roofline.working_set <= cache

    @cached_property
    def _model(self) -> Model:
        return Model(self.record)

    @cached_property
    def _ranked(self) -> tuple[list[Schedule], Floats]:
        # In order of time, so that the order of a table's rows plays no part.
        ranked = sorted(self.times, key=self.times.__getitem__)
        schedules = [self.record.trials[index].schedule for index in ranked]
        return schedules, np.array([self.times[index] for index in ranked])


def analyse(record: Record, method: str = "default", *, validate: bool = True) -> Findings:
    """Needs no GPU and no MPI, and works on a run at any stage."""
    way = route(record)
    book = learn_rules(record, method, validate=validate, shown=_own_and_edited(record, way))
    if book.only_noise:
        way = route(record, only_noise=True)
    return Findings(
        record,
        ok_times(record),
        health.progress(record),
        health.noise(record),
        health.launch_warnings(record),
        book,
        way,
        find_best(record, book.only_noise),
    )


def _own_and_edited(record: Record, way: Route | None) -> dict[int, float]:
    """The times of the user's own schedule and of the last edit, by trial. A recording has none."""
    if way is None or way.start != record.baseline:
        return {}
    return {way.start: way.seconds} | {edit.trial: edit.seconds for edit in way.edits[-1:]}

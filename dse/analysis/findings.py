"""Everything that a report says, worked out once from a record. Read this file first."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from dse.advice import effects
from dse.advice.rulebook import learn_rules
from dse.advice.ruletypes import RuleBook
from dse.analysis import health
from dse.analysis.finalists import Standing, ok_times, standing
from dse.analysis.floor import Floor, Roofline, measured_floor, modelled_floor, roofline
from dse.analysis.timelines import Model, Timeline, timelines
from dse.core.record import Record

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
    best: Standing | None = None  # With no `ok` trial, this and all below it are empty.
    leading: tuple[effects.Effect, ...] = ()
    without_effect: tuple[str, ...] = ()
    timelines: tuple[Timeline, ...] = ()  # The best, then a slow one.
    roofline: Roofline | None = None
    floor: Floor | None = None
    model: str | None = None  # Describes the timeline model, if anything above came from it.

    def with_status(self, *statuses: str) -> list[int]:
        return [i for i, trial in enumerate(self.record.trials) if trial.status in statuses]

    @property
    def launch_share(self) -> float | None:
        """The share of the best schedule's trace that went on launches and event calls."""
        if not self.timelines or not self.timelines[0].traced:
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


def analyse(record: Record, method: str = "default") -> Findings:
    """Needs no GPU and no MPI, and works on a run at any stage."""
    times = ok_times(record)
    book = learn_rules(record, method)
    findings = Findings(
        record,
        times,
        health.progress(record),
        health.noise(record),
        health.launch_warnings(record),
        book,
    )
    best = standing(record)
    if best is None:
        return findings
    structure = record.header.structure
    # In order of time, so that the order of a table's rows plays no part.
    ranked = sorted(times, key=times.__getitem__)
    schedules = [record.trials[index].schedule for index in ranked]
    seconds = np.array([times[index] for index in ranked])

    model = Model(record)
    lines = timelines(record, model, times, best.trial)
    roof = roofline(record)
    raw = [trial.seconds for trial in record.trials if trial.seconds]
    fastest = min(*times.values(), *raw, *(retime.seconds for retime in record.retimes))
    if roof:
        lowest = measured_floor(record, roof, fastest)
    else:
        winner = record.trials[best.trial].schedule
        lowest = modelled_floor(structure, model.platform, best.trial, winner, fastest)
    modelled = lowest.modelled or not all(line.traced for line in lines)
    return replace(
        findings,
        best=best,
        leading=effects.leading_effects(book, structure, schedules, seconds),
        without_effect=effects.without_effect(book, structure, schedules, seconds),
        timelines=lines,
        roofline=roof,
        floor=lowest,
        model=model.platform.description if modelled else None,
    )

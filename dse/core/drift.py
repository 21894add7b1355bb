"""Put trials on one scale, using the re-timings of the reference schedule."""

import math
from collections import defaultdict
from dataclasses import replace
from statistics import median

import numpy as np

from dse.core.journal import Part
from dse.core.record import Record
from dse.core.trial import Retime, Trial

# Two parts of a run disagree when the reference differs by this share, beyond its own scatter.
_TOLERANCE = 0.05


def usual_seconds(record: Record) -> float | None:
    """The reference's median time, which is the scale that corrected times are on."""
    seconds = [retime.seconds for retime in record.drift_checks]
    return median(seconds) if seconds else None


def slowdowns(record: Record, usual: float | None = None) -> list[float]:
    """For each trial, how much slower than usual the reference ran at that time, in its group."""
    factors = np.ones(len(record.trials))
    usual = usual or usual_seconds(record)
    members: dict[tuple[int, int], list[int]] = defaultdict(list)
    for index, trial in enumerate(record.trials):
        members[trial.part, trial.group].append(index)
    for key, series in _series(record).items():
        indices = np.array(members[key], dtype=int)
        seconds = _without_spikes([retime.seconds for retime in series])
        moments = [retime.after for retime in series]
        factors[indices] = np.interp(indices + 0.5, moments, seconds) / (usual or 1.0)
    return [
        trial.beside / usual if trial.beside and usual else float(factor)
        for trial, factor in zip(record.trials, factors, strict=True)
    ]


def corrected_trials(record: Record) -> list[Trial]:
    """The record's trials, at the same indices, with drift and group speed divided out."""
    return list(map(corrected, record.trials, slowdowns(record)))


def corrected(trial: Trial, slowdown: float) -> Trial:
    if trial.seconds is None or slowdown == 1:
        return trial
    return replace(trial, seconds=trial.seconds / slowdown)


def repeat_scatter(record: Record) -> float | None:
    """The relative standard deviation of one timing, from successive timings of the reference."""
    logs = ([math.log(each.seconds) for each in series] for series in _series(record).values())
    steps = [abs(step) for each in logs for step in np.diff(each)]
    # The median size of a difference of two normal variables is 0.954 of their deviation.
    return float(np.median(steps)) / 0.954 if steps else None


def disagreements(record: Record, since: int = 0) -> list[str]:
    """A sentence for each resumed part in which the reference ran at another speed."""
    parts: dict[int, list[float]] = defaultdict(list)
    for (part, _), series in _series(record).items():
        parts[part] += [retime.seconds for retime in series]
    hosts = {line.part: line.hosts for line in record.lines(Part)}
    first = min(parts, default=0)
    sentences = []
    for part in sorted(part for part in parts if part > first and part >= since):
        before, after = median(parts[first]), median(parts[part])
        scatter = median(abs(seconds - before) for seconds in parts[first])
        if abs(after - before) > _TOLERANCE * before + 3 * scatter:
            moved = hosts.get(part) != hosts.get(first)
            sentences.append(
                f"Parts {first + 1} and {part + 1} of this run disagree: the reference schedule "
                f"took {after / before:.3g} times as long "
                f"after the resume{', on other nodes' if moved else ''}. Times are scaled to "
                f"match, but the rules may differ between the two."
            )
    return sentences


def _series(record: Record) -> dict[tuple[int, int], list[Retime]]:
    series: dict[tuple[int, int], list[Retime]] = defaultdict(list)
    for retime in record.drift_checks:
        series[retime.part, retime.group].append(retime)
    return series


def _without_spikes(seconds: list[float]) -> list[float]:
    # One disturbed re-timing must not rescale the trials around it.
    if len(seconds) < 3:
        return seconds
    starts = np.clip(np.arange(len(seconds)) - 1, 0, len(seconds) - 3)
    return [median(seconds[start : start + 3]) for start in starts]

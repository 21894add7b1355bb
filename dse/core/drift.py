"""The one scale of a run. Raw times are converted here, and nowhere else.

A machine's speed wanders, so a reference schedule is timed all through the run. A time is shown as
its ratio to the reference's at that moment, times the reference's usual time.
"""

import math
from collections import defaultdict
from dataclasses import replace
from statistics import median, median_low

import numpy as np

from dse.core.journal import Part, Roof, Traced
from dse.core.record import Record
from dse.core.statistic import estimate
from dse.core.trial import Retime, Trial

# No time is divided by more, so that none is shown far under what was measured.
_MOST_SLOWDOWN = 1.5
_LASTING = 0.9  # A slow spell that reaches this quantile of the reference's timings is no accident.
_JUMP = 1.15  # How far the reference may rise for one trial alone and be believed.
# Two parts of a run disagree when the reference differs by this share, beyond its own scatter.
_TOLERANCE = 0.05


def usual_seconds(record: Record) -> float | None:
    """The reference's time on the run's scale. None if it was never timed again.

    It is the median of its timings. If the play-off, a group, a launch or a lasting spell was too
    slow to be divided out, it is raised until they can be.
    """
    checks = [retime.seconds for retime in record.drift_checks]
    if not checks:
        return None
    slow = float(np.quantile(_without_spikes(checks), _LASTING))
    slow = max(slow, _reference_in_play_off(record) or 0)
    for series in _series(record).values():
        slow = max(slow, median_low(retime.seconds for retime in series))
    return max(median(checks), slow / _MOST_SLOWDOWN)


def slowdowns(record: Record, usual: float | None = None) -> list[float]:
    """What to divide each trial's time by, for a scale on which the reference takes `usual`."""
    factors = np.array(machine_slowdowns(record))
    early = record.early_parts
    for index, trial in enumerate(record.trials):
        if trial.part in early and trial.seconds and trial.samples:
            factors[index] *= trial.seconds / estimate(trial.samples)[0]
    if own_usual := usual_seconds(record):
        # The reference's many timings say more of it than its own trial does.
        reference = record.drift_checks[0].trial
        factors[reference] = (record.trials[reference].seconds or own_usual) / own_usual
        factors *= own_usual / (usual or own_usual)
    return list(map(float, factors))


def machine_slowdowns(record: Record) -> list[float]:
    """For each trial, how much slower than usual the reference ran at that time, in its group."""
    factors = np.ones(len(record.trials))
    usual = usual_seconds(record) or 1.0
    members: dict[tuple[int, int], list[int]] = defaultdict(list)
    for index, trial in enumerate(record.trials):
        members[trial.part, trial.group].append(index)
    for key, series in _series(record).items():
        factors[members[key]] = np.array(_paces(record, members[key], series)) / usual
    return list(map(float, np.minimum(factors, _MOST_SLOWDOWN)))


def corrected_trials(record: Record) -> list[Trial]:
    """The record's trials, at the same indices, each with the one time that is shown of it."""
    trials = searched_trials(record)
    for index, seconds in play_off_times(record).items():
        if trials[index].seconds:
            trials[index] = replace(trials[index], seconds=seconds)
    return trials


def searched_trials(record: Record) -> list[Trial]:
    """The same, but a finalist has the time that the search gave it."""
    return list(map(corrected, record.trials, slowdowns(record)))


def corrected(trial: Trial, slowdown: float) -> Trial:
    if trial.seconds is None or slowdown == 1:
        return trial
    error = trial.error and trial.error / slowdown
    return replace(trial, seconds=trial.seconds / slowdown, error=error)


def play_off_times(record: Record) -> dict[int, float]:
    """The finalists' times in the latest play-off, by trial, on the run's scale."""
    slowdown = _final_slowdown(record)
    return {i: estimate(each)[0] / slowdown for i, each in record.play_off.samples.items()}


def corrected_roof(record: Record) -> Roof | None:
    """The latest roofline, on the run's scale. It was measured just after the play-off."""
    roof, slowdown = next(reversed(record.lines(Roof)), None), _final_slowdown(record)
    if roof is None:
        return None
    ops = [op._replace(seconds=op.seconds and op.seconds / slowdown) for op in roof.ops]
    return replace(roof, ops=ops, bandwidth=roof.bandwidth * slowdown, flops=roof.flops * slowdown)


def corrected_traces(record: Record) -> dict[int, Traced]:
    """By trial. A trace is one iteration at one moment, so it is stretched to its trial's time."""
    traces = {line.trial: line for line in record.lines(Traced) if line.spans}
    if not record.drift_checks:
        return traces
    trials = corrected_trials(record)
    for index, trace in traces.items():
        seconds = trials[index].seconds
        length = max(span.end for span in trace.spans)
        if seconds and length > 0:
            iterations = record.header.structure.iterations(trials[index].schedule.choices)
            by = seconds * iterations / length
            spans = [
                span._replace(start=span.start * by, end=span.end * by) for span in trace.spans
            ]
            traces[index] = replace(trace, spans=spans)
    return traces


def repeat_scatter(record: Record) -> float | None:
    """The relative standard deviation of one timing, from successive timings of the reference."""
    logs = ([math.log(each.seconds) for each in series] for series in _series(record).values())
    steps = [abs(step) for each in logs for step in np.diff(each)]
    # The median size of a difference of two normal variables is 0.954 of their deviation.
    return float(np.median(steps)) / 0.954 if steps else None


def typical_error(record: Record) -> float | None:
    """The median of the trials' standard errors, as a share of their times."""
    errors = [t.error / t.seconds for t in record.trials if t.error is not None and t.seconds]
    return float(np.median(errors)) if errors else None


def timing_error(record: Record) -> float | None:
    """Of one timing, as a share. Pooled, since a trial's own error is itself a noisy figure."""
    errors = (typical_error(record), repeat_scatter(record))
    return max((error for error in errors if error is not None), default=None)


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


def _paces(record: Record, indices: list[int], checks: list[Retime]) -> list[float]:
    """The reference's time at each of these trials, which one group ran in one launch."""
    moments = [check.after - 0.5 for check in checks]
    between = np.interp(indices, moments, _without_spikes([check.seconds for check in checks]))
    trials = [record.trials[index] for index in indices]
    besides = [trial.beside for trial in trials]
    if checks[0].part in record.early_parts:
        besides = _early_besides(trials, record)
    paces = [beside or float(other) for beside, other in zip(besides, between, strict=True)]
    # A reference that was disturbed must not make the trial beside it look fast.
    levels = _without_spikes(paces)
    return [min(pace, _JUMP * level) for pace, level in zip(paces, levels, strict=True)]


def _early_besides(trials: list[Trial], record: Record) -> list[float | None]:
    """Guess the reference's mean beside each trial, where only its tenth percentile was kept.

    It was as ragged as usual. Or the machine changed speed during the trial, and then it was as
    ragged as the trial, up to the speed that the trials on either side met.
    """

    def raggedness(timing: Trial | Retime) -> float:
        if not (timing.samples and timing.seconds):
            return 1.0
        return estimate(timing.samples)[0] / timing.seconds

    usual = median(raggedness(each) for each in record.retimes if each.purpose == "drift")
    means = [(trial.beside or 0) * usual for trial in trials]
    guesses = []
    for place, trial in enumerate(trials):
        slowest = max(means[max(place - 1, 0) : place + 2])
        alike = min((trial.beside or 0) * raggedness(trial), slowest)
        guesses.append(max(means[place], alike) or None)
    return guesses


def _final_slowdown(record: Record) -> float:
    pace, usual = _reference_in_play_off(record), usual_seconds(record)
    return pace / usual if pace and usual else 1.0


def _reference_in_play_off(record: Record) -> float | None:
    checks = record.drift_checks
    samples = record.play_off.samples.get(checks[0].trial) if checks else None
    return estimate(samples)[0] if samples else None


def _series(record: Record) -> dict[tuple[int, int], list[Retime]]:
    series: dict[tuple[int, int], list[Retime]] = defaultdict(list)
    for retime in record.drift_checks:
        series[retime.part, retime.group].append(retime)
    return series


def _without_spikes(seconds: list[float]) -> list[float]:
    # A running median of three.
    if len(seconds) < 3:
        return seconds
    starts = np.clip(np.arange(len(seconds)) - 1, 0, len(seconds) - 3)
    return [median(seconds[start : start + 3]) for start in starts]

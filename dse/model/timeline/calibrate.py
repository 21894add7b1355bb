"""One platform that explains a record's times, by the timeline alone."""

from dataclasses import replace

import numpy as np

from dse.core.drift import corrected_trials
from dse.core.record import Record
from dse.errors import InputError
from dse.model.threads import one_thread
from dse.model.timeline.fit import Ensemble
from dse.model.timeline.platform import Platform
from dse.model.timeline.prior import Prior
from dse.model.timeline.tasks import Batch


def fit_platform(record: Record, rounds: int = 5) -> Platform:
    """Its description says how well it fits."""
    header = record.header
    trials = [trial for trial in corrected_trials(record) if trial.status == "ok"]
    if not trials:
        raise InputError(f"{header.structure.name} has no timed schedule to fit a platform to.")
    ensemble = Ensemble(Prior(header.structure), np.random.default_rng(0))
    # Evenly spread over the times, so that the fastest and the slowest are among them.
    trials.sort(key=lambda trial: trial.seconds or 0)
    places = np.linspace(0, len(trials) - 1, min(len(trials), ensemble.capacity)).round()
    sample = [trials[int(place)] for place in places]
    batch = Batch.of([ensemble.prior.compiler.compile(trial.schedule) for trial in sample])
    logs = np.log([trial.seconds or 0 for trial in sample])
    errors = logs - logs.mean()
    for turn in range(rounds):
        if turn:
            ensemble.renew()
        with one_thread():
            ensemble.improve(batch, logs, np.eye(len(logs)) / max(errors.std(), 0.002), 3)
        errors = logs - ensemble.log_times(batch, ensemble.best)
    description = (
        f"fitted to {len(sample)} schedules {header.provenance}, "
        f"which it misses by {errors.std():.1%} (root mean square)"
    )
    platform = ensemble.prior.platform(ensemble.best, float(np.exp(errors.mean())), description)
    noises = [trial.error / trial.seconds for trial in trials if trial.error and trial.seconds]
    noise = {"noise": min(float(np.median(noises)), 1.0)} if noises else {}
    return replace(platform, settings={**platform.settings, **noise})

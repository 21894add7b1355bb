"""How well the run that this one started from foretold its times."""

from typing import NamedTuple

import numpy as np

from dse.core.drift import corrected_trials
from dse.core.record import Record

_FEWEST = 8
_VERDICTS = {0.6: "carried over well", 0.3: "carried over in part", -0.3: "told little"}


class CarryOver(NamedTuple):
    source: str
    provenance: str  # Of the source's times.
    compared: int  # Trials here that the source had a forecast for.
    correlation: float | None  # Spearman's, between those forecasts and the times here.
    verdict: str

    @property
    def sentence(self) -> str:
        start = f"Started from {self.source}, whose times only guided the search."
        if self.correlation is None:
            return f"{start} It is too early to say how well they carried over."
        return (
            f"{start} They {self.verdict}: their ranking of {self.compared} schedules timed here "
            f"has a correlation of {self.correlation:.2f} with this run's."
        )


def carry_over(record: Record) -> CarryOver | None:
    """None for a run that started from no other."""
    if (warm := record.header.warm_start) is None:
        return None
    from scipy.stats import spearmanr

    trials = [t for t in corrected_trials(record) if t.seconds and "foreseen" in t.notes]
    pairs = np.array([(trial.notes["foreseen"], trial.seconds) for trial in trials])
    if len(pairs) < _FEWEST or not np.ptp(pairs, axis=0).all():
        return CarryOver(warm.source, warm.provenance, len(pairs), None, "unknown")
    correlation = float(spearmanr(pairs).statistic)
    verdict = next((words for least, words in _VERDICTS.items() if correlation >= least), "misled")
    return CarryOver(warm.source, warm.provenance, len(pairs), correlation, verdict)

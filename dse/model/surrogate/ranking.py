"""A process on the ranks of the times, for the search to use where the timeline explains little.

Such spaces have slow schedules that are many times slower, and fast ones that differ by a few per
cent. A model of the times themselves spends its effort on the first kind.
"""

import numpy as np
from scipy.special import ndtri

from dse.model.surrogate.gaussian import Inputs, Process, Tuner
from dse.model.timeline.tasks import Floats


class Ranking:
    """Its unit is the spread of its targets: normal scores and log times in equal parts."""

    def __init__(self, relevance: Floats, slope: float) -> None:
        """`slope` is what is expected of the inputs' trend."""
        self._tuner, self._slope = Tuner(relevance, 1.0, 0.1**2), slope

    def fit(self, inputs: Inputs, logs: Floats, extra: Floats, steps: int) -> None:
        ordered = np.sort(logs)
        ranks = ordered.searchsorted(logs, "left") + ordered.searchsorted(logs, "right")
        targets = ndtri(ranks / (2 * len(logs))) + (logs - logs.mean()) / (logs.std() or 1)
        targets /= targets.std() or 1
        self._logs, self._targets = ordered, np.sort(targets)
        rest = targets - self._slope * inputs.trend
        if steps:
            self._tuner.tune(inputs.features, rest - rest.mean(), inputs.given(extra), steps)
        self._process = Process(self._tuner.kernel, inputs, extra, rest[None], 1.0)

    def target(self, log: float) -> float:
        """Where a log time stands among the targets."""
        return float(np.interp(log, self._logs, self._targets))

    def predict(self, inputs: Inputs) -> tuple[Floats, Floats]:
        """Means and standard deviations."""
        belief = self._process.predict(inputs)
        return belief.means[0] + self._slope * inputs.trend, np.sqrt(belief.variance)

"""A process on the ranks of the times, for the search to use where the timeline explains little.

Such spaces have slow schedules that are many times slower, and fast ones that differ by a few per
cent. A model of the times themselves spends its effort on the first kind.
"""

import numpy as np
from scipy.special import ndtri

from dse.model.surrogate.gaussian import Inputs, Process
from dse.model.timeline.tasks import Floats


class Ranking:
    """Its unit is the spread of its targets: normal scores and log times in equal parts.

    They are expected to follow the inputs' trend with a slope of 1.
    """

    def __init__(self, relevance: Floats) -> None:
        self._process = Process(relevance, 1.0, 0.1**2)

    def fit(self, inputs: Inputs, logs: Floats, given: Floats, steps: int) -> None:
        ordered = np.sort(logs)
        ranks = ordered.searchsorted(logs, "left") + ordered.searchsorted(logs, "right")
        targets = ndtri(ranks / (2 * len(logs))) + (logs - logs.mean()) / (logs.std() or 1)
        targets /= targets.std() or 1
        self._logs, self._targets = ordered, np.sort(targets)
        rest = targets - inputs.trend
        if steps:
            self._process.tune(inputs.features, rest - rest.mean(), given, steps)
        self._process.observe(inputs, rest[None], given)

    def target(self, log: float) -> float:
        """Where a log time stands among the targets."""
        return float(np.interp(log, self._logs, self._targets))

    def predict(self, inputs: Inputs) -> tuple[Floats, Floats]:
        """Means and variances."""
        [means], variances = self._process.predict(inputs)
        return means + inputs.trend, variances

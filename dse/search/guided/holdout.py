"""When to test the rules on random schedules, and whether they have stopped changing."""

import numpy as np

from dse.core.schedule import Schedule
from dse.core.trial import Notes, Proposal
from dse.model.surrogate.learner import Learner
from dse.model.timeline.tasks import Floats
from dse.rulebook.accuracy import FEWEST_TESTS
from dse.rulebook.predicted import model_tree
from dse.rules.score import single_time
from dse.rules.tree import Tree, predict

_MOST_TESTS = 40
_FIRST_CHECK, _CHECK_EVERY = 50, 15
_STEADY = 0.25  # Stated times moved by less than this share of their spread.


def holdout_size(trials: int) -> int:
    """How many of so many trials are spent on testing the rules."""
    # A short run has fewest to spare, and no number of tests would make its interval narrow.
    share = max((trials - 16) // 5, FEWEST_TESTS)
    return min(share, _MOST_TESTS) if trials >= 5 * FEWEST_TESTS else 0


class RuleTests:
    """They end a budget, or come earlier once the rules state the same from check to check."""

    def __init__(self, total: int) -> None:
        self._total = total  # The trials that the search will have had by its end.
        self._left = 0
        self._rules: tuple[Tree, float] | None = None  # With the time of a single rule.
        self._stated: Floats | None = None
        self._next_check = _FIRST_CHECK
        self._steady_checks = 0

    def are_due(self, learner: Learner, spent: int, may_settle: bool) -> bool:
        if self._left:
            return True
        if 0 < self._total - spent <= holdout_size(self._total):
            self._left = self._total - spent
        elif may_settle and not self._stable and spent >= self._next_check:
            self._check(learner, spent)
            if self._stable:  # The tests will be about a fifth of the run.
                self._left = holdout_size(spent * 5 // 4)
        if self._left:
            learner.learn([], rounds=2)
            forecast = learner.predict(learner.population.schedules)
            self._rules = model_tree(learner), single_time(np.exp(forecast.mean))
        return self._left > 0

    def test(self, learner: Learner, schedule: Schedule) -> Proposal:
        """With what the rules state for a schedule, before it is timed."""
        assert self._rules is not None
        tree, single = self._rules
        self._left -= 1
        [stated] = predict(tree, learner.population.features([schedule]) > 0)
        notes = Notes(stated=float(stated), single_rule=single)
        if self._stable and not self._left:
            notes["settles"] = True
        return Proposal(schedule, "holdout", notes)

    @property
    def _stable(self) -> bool:
        return self._steady_checks >= 2

    def _check(self, learner: Learner, spent: int) -> None:
        features = learner.population.features(learner.population.schedules)
        logs = np.log(predict(model_tree(learner), features > 0))
        change = np.inf if self._stated is None else np.std(logs - self._stated)
        steady = np.ptp(logs) > 0 and change < _STEADY * logs.std()
        self._steady_checks = self._steady_checks + 1 if steady else 0
        self._stated = logs
        self._next_check = spent + max(_CHECK_EVERY, spent // 8)

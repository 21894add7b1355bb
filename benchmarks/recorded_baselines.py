"""What the product is compared with: Optuna's TPE as a strategy, and a plain regression tree."""

import random
from collections.abc import Sequence

import numpy as np
import optuna
from sklearn.tree import DecisionTreeRegressor

from dse.core.trial import Proposal, Trial
from dse.search import Strategy, Task
from dse.space.base import Fork


class OptunaSearch(Strategy):
    """One categorical choice for each fork. A repeat is replaced by a new schedule beside it."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=task.seed))

    def propose(self, rng: random.Random) -> Proposal:
        trial = self._study.ask()

        def choose(fork: Fork) -> int:
            # Optuna wants the same options whenever a name comes again.
            options = fork.options if fork.kind == "launch" else len(fork.options)
            name = f"{len(trial.params)} {fork.kind} {options}"
            return trial.suggest_categorical(name, range(len(fork.options)))

        self._asked = trial
        return Proposal(self.task.space.follow(choose))

    def tell(self, trial: Trial) -> None:
        """Each proposal must be told before the next is asked for."""
        super().tell(trial)
        self._study.tell(self._asked, trial.seconds)


def plain_tree(features: np.ndarray, rows: Sequence[int], seconds: np.ndarray) -> np.ndarray:
    """What a 16-leaf tree on the measured rows states for every row."""
    tree = DecisionTreeRegressor(max_leaf_nodes=16, random_state=0)
    return np.exp(tree.fit(features[rows], np.log(seconds[rows])).predict(features))

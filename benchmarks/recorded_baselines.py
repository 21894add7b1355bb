"""What the product is compared with: Optuna's TPE as a strategy, and a plain regression tree."""

from collections.abc import Sequence

import numpy as np
import optuna
from sklearn.tree import DecisionTreeRegressor

from dse.core.schedule import Schedule
from dse.core.trial import Proposal, Trial
from dse.search import Task
from dse.search.seen import Seen, rng_for
from dse.space.base import Fork


class OptunaSearch:
    """One categorical choice for each fork. A repeat is replaced by a new schedule beside it."""

    def __init__(self, task: Task) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._task = task
        self._study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=task.seed))
        self._seen = Seen(task)
        self._asked: dict[Schedule, optuna.Trial] = {}

    def ask(self) -> Proposal | None:
        trial = self._study.ask()

        def choose(fork: Fork) -> int:
            # Optuna wants the same options whenever a name comes again.
            options = fork.options if fork.kind == "launch" else len(fork.options)
            name = f"{len(trial.params)} {fork.kind} {options}"
            return trial.suggest_categorical(name, range(len(fork.options)))

        wanted = self._task.space.follow(choose)
        schedule = self._seen.claim(wanted, rng_for(self._task, len(self._seen)))
        if schedule is None:
            return None
        self._asked[schedule] = trial
        return Proposal(schedule)

    def tell(self, trial: Trial) -> None:
        self._study.tell(self._asked.pop(trial.schedule), trial.seconds)

    def settled(self) -> bool:
        return False


def plain_tree(features: np.ndarray, rows: Sequence[int], seconds: np.ndarray) -> np.ndarray:
    """What a 16-leaf tree on the measured rows states for every row."""
    tree = DecisionTreeRegressor(max_leaf_nodes=16, random_state=0)
    return np.exp(tree.fit(features[rows], np.log(seconds[rows])).predict(features))

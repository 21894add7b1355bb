"""Kernel Tuner's and Optuna's own strategies, with their default settings, on a recorded tuning.

Each gives the configurations that it tried, in order. Repeats and invalid ones cost no budget.
"""

import json
import random
import warnings
from pathlib import Path

import numpy as np
import optuna

from dse.core.record import Record

KERNEL_TUNER = ("genetic_algorithm", "pso", "simulated_annealing", "greedy_ils", "random_sample")
_MOST_ASKED = 4  # Times the budget. TPE may repeat itself for ever.


class Peers:
    def __init__(self, table: Record, folder: Path) -> None:
        self._values = {each.name: list(each.values) for each in table.header.structure.decisions}
        self.seconds = {
            tuple(trial.schedule.decisions[name] for name in self._values): trial.seconds
            for trial in table.trials
        }
        self._cache = folder / "cache.json"
        entries = {
            ",".join(map(str, values)): dict(zip(self._values, values, strict=True))
            | ({"time": 1e3 * seconds} if seconds else {"__error__": "RuntimeFailedConfig"})
            for values, seconds in self.seconds.items()
        }
        head = {"device_name": "", "kernel_name": "k", "tune_params_keys": list(self._values)}
        self._cache.write_text(json.dumps({**head, "tune_params": self._values, "cache": entries}))

    def kernel_tuner(self, strategy: str, budget: int, seed: int) -> list[tuple]:
        from constraint import FunctionConstraint
        from kernel_tuner import tune_kernel

        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002 - the generator that Kernel Tuner uses.
        valid = self.seconds
        with warnings.catch_warnings(action="ignore"):
            results, _ = tune_kernel(
                "k",
                "__global__ void k() {}",
                1,
                [],
                self._values,
                restrictions=[FunctionConstraint(lambda *values: values in valid)],
                strategy=strategy,
                strategy_options={"max_fevals": budget},
                cache=str(self._cache),
                simulation_mode=True,
                quiet=True,
            )
        tried = (tuple(result[name] for name in self._values) for result in results)
        return [each for each in dict.fromkeys(tried) if each in valid][:budget]

    def optuna(self, budget: int, seed: int) -> list[tuple]:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
        tried, slowest = {}, max(filter(None, self.seconds.values()))
        while len(tried) < budget and len(study.trials) < _MOST_ASKED * budget:
            trial = study.ask()
            values = tuple(
                options[trial.suggest_int(name, 0, len(options) - 1)]
                for name, options in self._values.items()
            )
            study.tell(trial, self.seconds.get(values) or slowest)
            if values in self.seconds:
                tried[values] = None
        return list(tried)

"""Every strategy on every bundled program, looking for the fastest schedule on simulated machines.

python benchmarks/strategies.py [--budget 100] [--machines 5]
"""

import argparse
import random
import time
from dataclasses import replace
from statistics import median

from recorded_simulated import HiddenMachine
from threadpoolctl import threadpool_limits

from dse.exploration.building import build_without_mpi
from dse.exploration.options import Options
from dse.search import STRATEGIES, Task, create
from dse.space.generated import GeneratedSpace

NOISE, CLASH, RANKS = 0.01, 0.005, 4
CASES = {
    "spmv": ("spmv", {}, 2),
    "spmv, tuned": ("spmv", {"tune": True}, 2),
    "cg": ("cg", {}, 3),
    "pipeline": ("pipeline", {}, 3),
    "halo 6": ("halo", {"neighbours": 6}, 4),
    "halo 26": ("halo", {"neighbours": 26}, 4),
}


class TunableMachine(HiddenMachine):
    """Also charges up to a tenth for each choice or parameter that is off its hidden best value."""

    def __init__(self, structure, seed):
        super().__init__(structure, seed, NOISE, CLASH)
        rng, self._costs = random.Random(seed), {}
        for decision in structure.decisions:
            count = len(decision.values)
            best = rng.randrange(count)
            for index, value in enumerate(decision.values):
                distance = abs(index - best) / count if decision.ordered else rng.random()
                self._costs[decision.name, value] = 0.1 * distance
        always = {op.name for op in structure.ops if not op.when}
        self._pairs = [pair for pair in self._pairs if always.issuperset(pair)]

    def seconds(self, schedule):
        cost = sum(self._costs[decision] for decision in schedule.decisions.items())
        return super().seconds(schedule) * (1 + cost)


def pick(name, task, machine):
    """The noise-free time of the schedule that looked fastest."""
    strategy, trials = create(name, task), []
    while len(trials) < task.budget and (proposal := strategy.ask()) is not None:
        trials.append(machine.measure(proposal.schedule))
        strategy.tell(replace(trials[-1], purpose=proposal.purpose, notes=proposal.notes))
    return machine.seconds(min(trials, key=lambda trial: trial.seconds).schedule)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=int, default=100)
    parser.add_argument("--machines", type=int, default=5)
    options = parser.parse_args()
    gaps = {name: [] for name in STRATEGIES}
    cost = dict.fromkeys(STRATEGIES, 0.0)
    for program, settings, streams in CASES.values():
        space = GeneratedSpace(
            build_without_mpi(Options(program, settings), RANKS).plan.structure, streams
        )
        rounds = []
        for seed in range(options.machines):
            machine, found = TunableMachine(space.structure, seed), {}
            for name in STRATEGIES:
                began = time.process_time()
                found[name] = pick(name, Task(space, "fastest", options.budget, seed), machine)
                cost[name] += time.process_time() - began
            rounds.append(found)
        for name in STRATEGIES:
            gaps[name].append(median(found[name] / min(found.values()) - 1 for found in rounds))
    trials = len(CASES) * options.machines * options.budget
    print(
        f"Distance from the best that any strategy found, after {options.budget} trials. Median "
        f"of {options.machines} machines, simulated with {NOISE:.0%} noise.\n"
    )
    print(
        f"| Strategy | {' | '.join(CASES)} | CPU ms a trial |\n" + "|---" * (len(CASES) + 2) + "|"
    )
    for name, row in gaps.items():
        cells = " | ".join(f"{gap:.1%}" for gap in row)
        print(f"| `{name}` | {cells} | {1e3 * cost[name] / trials:.0f} |")


if __name__ == "__main__":
    with threadpool_limits(limits=1):
        main()

"""How near the edits come to the best schedule, and what following the recipe risks.

    python benchmarks/advice.py edits [--seeds 5] [--programs cg jacobi]
    python benchmarks/advice.py recipe [--data FOLDER] [--seeds 9] [--budget 50]

Every figure comes from a whole run with default settings. Exit status 1: a target was missed.
"""

import argparse
import os
import random
import sys
from contextlib import nullcontext
from heapq import nsmallest
from pathlib import Path
from statistics import mean, median
from unittest.mock import patch

import numpy as np
from cuts import stencil
from recorded import Replay
from runs import run
from threadpoolctl import threadpool_limits

from dse.core.record import Header
from dse.exploration.baselines import baselines
from dse.exploration.building import build_without_mpi
from dse.exploration.options import DEFAULT_STREAMS, Options
from dse.features.evaluation import follows
from dse.findings.findings import analyse
from dse.findings.route import route
from dse.measure.sim import SimBench, choose_platform
from dse.records.source import open_source
from dse.search.guided.tree import EditTree
from dse.space.generated import GeneratedSpace
from dse.space.recorded import space_of

PROGRAMS = {
    "cg": ("cg", {}),
    "jacobi": ("jacobi", {}),
    "train": ("train", {}),
    "halo-26": ("halo", {"neighbours": 26}),
    "stencil": (stencil, {"by_hand": True}),
}
RANKS = 2
LONG_RUN = {"budget": 120, "goal": "fastest", "seed": 1000}  # Only to find a better best.
MOST_GAP, MOST_RISK = 0.03, 0.025


def hill_climbing(seed):
    """The same moves, model and rollouts, but each starts from one of the three best so far."""
    rng = random.Random(seed)

    def select(tree):
        return rng.choice(nsmallest(3, tree.nodes.values(), key=lambda node: node.cost)).end

    return patch.object(EditTree, "select", select)


METHODS = {"Tree": lambda seed: nullcontext(), "Hill climbing": hill_climbing}


class Simulated:
    """Runs of one program, which are judged by simulated times with no noise."""

    def __init__(self, program, settings):
        self._plan = build_without_mpi(Options(program, settings), RANKS).plan
        self._space = GeneratedSpace(self._plan.structure, DEFAULT_STREAMS)
        self.best = np.inf  # Of all runs.
        self.missed = 0  # Runs in which the best gains over 3%, and there is no edit.

    def edited(self, budget, seed, goal="rules"):
        """The time after the last edit, and the processor time for each trial."""
        structure = self._plan.structure
        bench = SimBench(structure, choose_platform(structure, None), seed)
        header = Header(structure, "sim", DEFAULT_STREAMS, RANKS)
        first = baselines(self._plan, self._space, budget)
        flags = {"budget": budget, "seed": seed, "goal": goal}
        record, cost = run(header, self._space, bench.measure, first, **flags)
        times, way = [bench.seconds(trial.schedule) for trial in record.trials], route(record)
        self.best = min(self.best, *times)
        self.missed += not way.edits and times[way.start] > 1.03 * min(times)
        return times[way.trials[-1]], cost


def edits(given):
    print(f"Simulated on the sim backend: {given.budget} trials, {given.seeds} seeds.")
    print("The edited schedule over the best that any run finds: the median (the mean).\n")
    print(f"| Program | Best | {' | '.join(METHODS)} | Seconds a trial |\n|---|---|---|---|---|")
    medians, means, missed = [], [], 0
    for name in given.programs:
        program, times, costs = Simulated(*PROGRAMS[name]), [], []
        program.edited(**LONG_RUN)
        for method in METHODS.values():
            runs = []
            for seed in range(given.seeds):
                with method(seed):
                    runs.append(program.edited(given.budget, seed))
            times.append([seconds for seconds, _ in runs])
            costs.append(median(cost for _, cost in runs))
        gaps = np.array(times) / program.best - 1
        medians.append(np.median(gaps, axis=1))
        means.append(gaps.mean(axis=1))
        missed += program.missed
        cells = gap_cells(medians[-1], means[-1])
        print(f"| {name} | {1e6 * program.best:.1f} µs | {cells} | {costs[0]:.2f} |", flush=True)
    print(f"| Mean | | {gap_cells(np.mean(medians, axis=0), np.mean(means, axis=0))} | |")
    print(f"\nRuns in which the best gains over 3% and there is no edit: {missed}.")
    return np.mean(medians, axis=0)[0] <= MOST_GAP and not missed


def gap_cells(medians, means):
    return " | ".join(f"{a:.1%} ({b:.1%})" for a, b in zip(medians, means, strict=True))


def recipe_scores(replay, budget, seed):
    """The recipe's risk and the rules' accuracy, both over the whole table."""
    header, trials = replay.table.header, {trial.schedule: trial for trial in replay.table.trials}
    record, _ = run(header, space_of(header), trials.get, budget=budget, seed=seed)
    findings, seconds = analyse(record, validate=False), replay.seconds
    if findings.recipe:  # With none, any schedule may be written.
        seconds = seconds[follows(findings.recipe.answers, header.structure, replay.schedules)]
    return np.quantile(seconds, 0.9) / replay.seconds.min() - 1, replay.score(findings.book, record)


def recipe(given):
    paths = sorted(given.data.glob("tenzing/*.csv")) or sorted(given.data.glob("*.csv"))
    if not paths:
        sys.exit(f"{given.data} holds no table.")
    print(f"Recorded times: {given.budget} trials, the median (the mean) of {given.seeds} seeds.\n")
    print("| Table | Risk in following the recipe | Rule accuracy |\n|---|---|---|")
    medians, means = [], []
    for path in paths:
        replay = Replay(open_source(path))
        scores = [recipe_scores(replay, given.budget, seed) for seed in range(given.seeds)]
        medians.append(np.median(scores, axis=0))
        means.append(np.mean(scores, axis=0))
        print(f"| {path.stem} | {gap_cells(medians[-1], means[-1])} |", flush=True)
    print(f"| Mean | {gap_cells(np.mean(medians, axis=0), np.mean(means, axis=0))} |")
    return mean(risk for risk, _ in medians) <= MOST_RISK


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    shared = os.environ.get("DSE_DATA", Path(__file__).resolve().parents[2] / "shared")
    parser.add_argument("part", choices=["edits", "recipe"])
    parser.add_argument("--data", type=Path, default=shared, help="holds tenzing/*.csv, or *.csv")
    parser.add_argument("--programs", nargs="+", choices=PROGRAMS, default=list(PROGRAMS))
    parser.add_argument("--seeds", type=int, choices=range(1, 100), metavar="N")
    parser.add_argument("--budget", type=int, default=50)
    given = parser.parse_args()
    given.seeds = given.seeds or (5 if given.part == "edits" else 9)
    return 0 if {"edits": edits, "recipe": recipe}[given.part](given) else 1


if __name__ == "__main__":
    with threadpool_limits(limits=1):
        sys.exit(main())

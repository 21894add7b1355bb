"""Rule accuracy and distance from the fastest schedule on recorded tables, for every strategy.

    python benchmarks/recorded.py [--data FOLDER] [--seeds 9] [--strategies guided] [--plot FILE]
    python benchmarks/recorded.py --simulated 6      the same on tables from simulated machines

Each budget is a run of its own, and is scored from its printed rules alone. A figure is the median
over seeds, then the mean over tables. Exit status 1: a target was missed.
"""

import argparse
import os
import random
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from recorded_baselines import OptunaSearch, plain_tree
from recorded_simulated import simulated_table
from threadpoolctl import threadpool_limits

from dse.core.record import Goal, Record
from dse.errors import InputError
from dse.features import embed
from dse.records.source import read_source
from dse.rulebook.learning import learn_rules
from dse.rulebook.types import RuleBook
from dse.search import DEFAULT, STRATEGIES, Strategy, Task, create
from dse.space.recorded import RecordedSpace

LEAST_ACCURACY = {25: 0.947, 50: 0.966, 100: 0.98}
FASTEST_BUDGET, MOST_DISTANCE = 50, 0.005
LEAST_COVERAGE, MOST_SECONDS = 22 / 27, 0.1
PLAIN, PUBLISHED, OPTUNA = "plain tree", "published method", "Optuna TPE"

# By method and measure, a list for each table with a value for each seed.
Results = dict[tuple[str, str], dict[str, list[float]]]


class Replay:
    """One table. A strategy learns a time only by spending budget on it."""

    def __init__(self, table: Record) -> None:
        self.table = table
        self.structure = table.header.structure
        self.schedules = [trial.schedule for trial in table.trials]
        self.seconds = np.array([trial.seconds for trial in table.trials])
        self.features = embed(self.structure, self.schedules).matrix
        self._space = RecordedSpace(self.structure, self.schedules)
        self._rows = {schedule: row for row, schedule in enumerate(self.schedules)}

    def run(self, name: str, goal: Goal, budget: int, seed: int) -> tuple[Record, float]:
        """The record, and the search's processor time for each trial."""
        make: Callable[[Task], Strategy] = OptunaSearch if name == OPTUNA else partial(create, name)
        header = replace(
            self.table.header,
            backend="replay",
            candidates=self._space.schedules,
            strategy=name,
            goal=goal,
            seed=seed,
        )
        record, began = Record(header), time.process_time()
        strategy = make(Task(self._space, goal, budget, seed))
        while len(record.trials) < budget and (proposal := strategy.ask()):
            recorded = self.table.trials[self._rows[proposal.schedule]]
            record.trials.append(replace(recorded, purpose=proposal.purpose, notes=proposal.notes))
            strategy.tell(record.trials[-1])
        return record, (time.process_time() - began) / len(record.trials)

    def rows_of(self, record: Record) -> list[int]:
        return [self._rows[trial.schedule] for trial in record.trials]

    def accuracy(self, stated: np.ndarray) -> float:
        return float(np.mean(np.abs(stated / self.seconds - 1) <= 0.05))

    def score(self, book: RuleBook, record: Record) -> float:
        """With no rules, the median time is stated for every schedule."""
        if not book.rules:
            return self.accuracy(np.median(self.seconds[self.rows_of(record)]))
        times = np.array([rule.seconds for rule in book.rules])
        return self.accuracy(times[book.assign(self.structure, self.schedules)])

    def plain_score(self, rows: Sequence[int]) -> float:
        return self.accuracy(plain_tree(self.features, rows, self.seconds))


def measure(
    replay: Replay, names: Sequence[str], peers: Sequence[str], seed: int
) -> dict[tuple[str, str], float]:
    found = {}
    for budget in LEAST_ACCURACY:
        key = f"accuracy {budget}"
        sample = random.Random(seed).sample(range(len(replay.schedules)), budget)
        found[PLAIN, key] = replay.plain_score(sample)
        record, _ = replay.run("mcts-coverage", "rules", budget, seed)
        found[PUBLISHED, key] = replay.score(
            learn_rules(record, "published", validate=False), record
        )
        for peer in peers:
            record, found[peer, "cost"] = replay.run(peer, "rules", budget, seed)
            found[peer, key] = replay.plain_score(replay.rows_of(record))
        for name in names:
            record, found[name, "cost"] = replay.run(name, "rules", budget, seed)
            book = learn_rules(record, validate=False)
            truth = found[name, key] = replay.score(book, record)
            # As with the cost, the largest budget's stays.
            found[name, "rules"] = len(book.rules)
            stated = book.accuracy
            found[name, "covered"] = stated is not None and stated.low <= truth <= stated.high
    for name in (*names, *peers):
        record, _ = replay.run(name, "fastest", FASTEST_BUDGET, seed)
        best = replay.seconds[replay.rows_of(record)].min()
        found[name, "distance"] = best / replay.seconds.min() - 1
    return found


def figure(results: Results, name: str, key: str) -> float:
    return statistics.mean(map(statistics.median, results[name, key].values()))


def print_tables(results: Results, methods: Sequence[str]) -> bool:
    """Returns whether the default strategy met every target."""
    columns = [
        (f"accuracy {budget}", f"Accuracy after {budget}", ".3f") for budget in LEAST_ACCURACY
    ]
    columns += [
        ("distance", f"Distance after {FASTEST_BUDGET}", ".2%"),
        ("cost", "Search per trial, s", ".4f"),
    ]

    def print_row(*cells: object) -> None:
        print("|", " | ".join(map(str, cells)), "|")

    print_row("Method", *(title for _, title, _ in columns))
    print_row(*["---"] * (len(columns) + 1))
    for name in methods:
        cells = (
            format(figure(results, name, key), form) if (name, key) in results else ""
            for key, _, form in columns
        )
        print_row(name, *cells)
    if DEFAULT not in methods:
        return True
    means = (np.mean(list(results[DEFAULT, key].values())) for key, _, _ in columns)
    print_row(f"{DEFAULT}, mean of the seeds", *map(format, means, (f for _, _, f in columns)))
    targets = [*LEAST_ACCURACY.values(), MOST_DISTANCE, MOST_SECONDS]
    print_row(f"Target for {DEFAULT}", *map(format, targets, (form for _, _, form in columns)))
    for table in results[DEFAULT, "cost"]:
        cells = (format(statistics.median(results[DEFAULT, k][table]), f) for k, _, f in columns)
        print_row(f"{DEFAULT} on {table}", *cells)
    covered = [hit for hits in results[DEFAULT, "covered"].values() for hit in hits]
    most_rules = max(map(max, results[DEFAULT, "rules"].values()))
    print(
        f"\nAfter {max(LEAST_ACCURACY)}, the stated interval covers the true accuracy in "
        f"{sum(covered):.0f} of {len(covered)} runs (target: 22 of 27), with at most "
        f"{most_rules:.0f} rules."
    )
    return (
        all(figure(results, DEFAULT, f"accuracy {n}") >= low for n, low in LEAST_ACCURACY.items())
        and figure(results, DEFAULT, "distance") <= MOST_DISTANCE
        and figure(results, DEFAULT, "cost") <= MOST_SECONDS
        and statistics.mean(covered) >= LEAST_COVERAGE
    )


def plot(results: Results, methods: Sequence[str], title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    picture = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes = picture.subplots()
    budgets = list(LEAST_ACCURACY)
    for name in methods:
        values = [figure(results, name, f"accuracy {budget}") for budget in budgets]
        style = {"linestyle": "-" if name in STRATEGIES else "--", "linewidth": 1.2}
        if name == DEFAULT:
            style |= {"linewidth": 2.8, "color": "black", "zorder": 3}
        axes.plot(budgets, values, marker="o", markersize=3, label=name, **style)
    axes.plot(budgets, LEAST_ACCURACY.values(), "k_", markersize=18, label="target")
    axes.set(xscale="log", xlabel="Schedules measured", ylabel="Rule accuracy", title=title)
    axes.set_xticks(budgets, map(str, budgets))
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    picture.legend(loc="outside right center", frameon=False)
    picture.savefig(path, dpi=100)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    shared = os.environ.get("DSE_DATA", Path(__file__).resolve().parents[2] / "shared")
    parser.add_argument("--data", type=Path, default=shared, help="holds tenzing/*.csv, or *.csv")
    parser.add_argument("--simulated", type=int, default=0, metavar="TABLES")
    parser.add_argument("--seeds", type=int, default=9)
    parser.add_argument("--strategies", nargs="+", choices=STRATEGIES, default=STRATEGIES)
    parser.add_argument("--plot", type=Path, default=Path("accuracy.png"))
    parser.add_argument("--alone", action="store_true", help="leave Optuna out")
    options = parser.parse_args()
    paths = sorted(options.data.glob("tenzing/*.csv")) or sorted(options.data.glob("*.csv"))
    try:
        tables = [simulated_table(seed) for seed in range(options.simulated)]
        tables = tables or [read_source(path).record for path in paths]
    except InputError as error:
        parser.error(str(error))
    if not tables or min(len(table.trials) for table in tables) < max(LEAST_ACCURACY):
        parser.error(f"{options.data} must hold tables of {max(LEAST_ACCURACY)} schedules or more.")
    if options.seeds < 1 or not options.plot.parent.is_dir():
        parser.error("--seeds must be at least 1, and the folder of --plot must exist.")

    peers = [] if options.alone else [OPTUNA]
    results: Results = defaultdict(lambda: defaultdict(list))
    for replay in map(Replay, tables):
        for seed in range(options.seeds):
            print(f"{replay.structure.name}, seed {seed}", file=sys.stderr)
            for key, value in measure(replay, options.strategies, peers, seed).items():
                results[key][replay.structure.name].append(float(value))
    kind = "Simulated" if options.simulated else "Recorded"
    title = f"{kind} times: median of {options.seeds} seeds, mean of {len(tables)} tables"
    print(f"{title}. Search time is processor time.\n")
    methods = [*options.strategies, PLAIN, PUBLISHED, *peers]
    met = print_tables(results, methods)
    plot(results, methods, title, options.plot)
    return 0 if met else 1


if __name__ == "__main__":
    with threadpool_limits(limits=1):
        sys.exit(main())

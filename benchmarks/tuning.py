"""The default search on recorded kernel tunings, beside other tuners, and started warm.

    python benchmarks/tuning.py [cold] [warm] [rules] [--data FOLDER] [--seeds 9] [--alone]

Kernel Tuner's strategies need the `tuners` extra. Each figure is the median over seeds of whole
runs with default settings. Exit status 1: a target was missed.
"""

import argparse
import os
import sys
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory

from recorded import Replay
from runs import run
from threadpoolctl import threadpool_limits
from tuning_peers import KERNEL_TUNER, Peers

from dse.exploration.warm_start import warm_start_from
from dse.records.source import open_source
from dse.rulebook.learning import learn_rules
from dse.space.recorded import space_of

COLD = ("convolution-A100", "convolution-MI250X", "pnpoly-RTX_3090")
PAIRS = (
    ("convolution-A4000", "convolution-A100"),
    ("convolution-A100", "convolution-MI250X"),
    ("convolution-MI250X", "convolution-W7800"),
    ("pnpoly-RTX_2080_Ti", "pnpoly-RTX_3090"),
)
BUDGET, SOURCE_BUDGET, WARM_BUDGET = 100, 200, 25
MOST_DISTANCE, MOST_SECONDS, MOST_WARM_RATIO = 0.03, 0.2, 0.5
SOURCE_SEEDS = (1000, 1001, 1002)  # Taken in turn. No cold run shares their first draws.

table = cache(open_source)
space = cache(lambda path: space_of(table(path).header))


def explore(path, budget, seed, goal="fastest", source=None):
    """The record of `dse explore --replay`, and the processor time for each trial."""
    header, trials = table(path).header, {trial.schedule: trial for trial in table(path).trials}
    header = replace(header, warm_start=source and warm_start_from(source, "source", header))
    return run(header, space(path), trials.get, goal=goal, budget=budget, seed=seed)


@cache
def cold(path, budget, seed, goal="fastest"):
    return explore(path, budget, seed, goal)


def distance(path, times):
    best = min(trial.seconds for trial in table(path).trials if trial.seconds)
    return min(filter(None, times)) / best - 1


def distance_of(path, record):
    found = distance(path, [trial.seconds for trial in record.trials])
    print(f"{path.name}, {len(record.trials)} trials: {found:.1%}", file=sys.stderr)
    return found


def reversed_times(record):
    """The same times, but the fastest schedule has the slowest one, and so on."""
    timed = sorted((t for t in record.trials if t.seconds), key=lambda trial: trial.seconds)
    pairs = zip(timed, reversed(timed), strict=True)
    return replace(record, trials=[replace(a, seconds=b.seconds) for a, b in pairs])


def print_row(*cells):
    print(
        "|", " | ".join(f"{c:.1%}" if isinstance(c, float) else c for c in cells), "|", flush=True
    )


def print_head(title, *columns):
    print(f"\n{title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def against_peers(file, alone, seeds):
    def print_method(name, distances):
        """Each file's median, with the mean in brackets."""
        columns = [[summary(each) for each in distances] for summary in (median, mean)]
        pairs = [*zip(*columns, strict=True), map(mean, columns)]
        print_row(name, *(f"{middle:.1%} ({average:.1%})" for middle, average in pairs))

    print_head(f"Distance from the best after {BUDGET}", "Method", *COLD, "Mean")
    paths = list(map(file, COLD))
    ours = [[distance_of(p, cold(p, BUDGET, seed)[0]) for seed in seeds] for p in paths]
    print_method("dse", ours)
    methods = {"Optuna, TPE": Peers.optuna}
    for name in KERNEL_TUNER if find_spec("kernel_tuner") else ():
        methods[f"Kernel Tuner, {name}"] = partial(Peers.kernel_tuner, strategy=name)
    for name, method in () if alone else methods.items():
        row = []
        for path in paths:
            with TemporaryDirectory() as folder:
                peers = Peers(table(path), Path(folder))
                runs = [method(peers, budget=BUDGET, seed=seed) for seed in seeds]
            row.append([distance(path, map(peers.seconds.get, each)) for each in runs])
        print_method(name, row)
    if len(methods) == 1:
        print("\nKernel Tuner is not installed, so it is left out.")
    cost = max(median(cold(path, BUDGET, seed)[1] for seed in seeds) for path in paths)
    print(f"\nA trial of dse takes at most {cost:.3f} s of processor time.")
    return mean(map(median, ours)) <= MOST_DISTANCE and cost <= MOST_SECONDS


def warm_starts(file, seeds):
    def distances(old, new, seed):
        source, _ = cold(old, SOURCE_BUDGET, SOURCE_SEEDS[seed % len(SOURCE_SEEDS)])
        alone, _ = cold(new, BUDGET, seed)
        runs = (
            replace(alone, trials=alone.trials[:WARM_BUDGET]),  # A shorter run makes the same.
            explore(new, WARM_BUDGET, seed, source=source)[0],
            alone,
            explore(new, BUDGET, seed, source=reversed_times(source))[0],
        )
        return [distance_of(new, record) for record in runs]

    titles = (
        f"Cold, {WARM_BUDGET}",
        f"Warm, {WARM_BUDGET}",
        f"Cold, {BUDGET}",
        f"Reversed, {BUDGET}",
    )
    print_head(f"Distance from the best, following {SOURCE_BUDGET} trials", "From, to", *titles)
    rows = []
    for old, new in PAIRS:
        runs = [distances(file(old), file(new), seed) for seed in seeds]
        rows.append(list(map(median, zip(*runs, strict=True))))
        print_row(f"{old}, {new}", *rows[-1])
    short, warm, long, misled = map(mean, zip(*rows, strict=True))
    print_row("Mean", short, warm, long, misled)
    return warm <= MOST_WARM_RATIO * short and misled <= long


def warm_rules(paths, seeds):
    def accuracy(path, record):
        return replays[path].score(learn_rules(record, validate=False), record)

    replays = {path: Replay(table(path)) for path in paths}
    print_head(f"Rule accuracy after {WARM_BUDGET}", "Table", "Source", "Cold", "Warm")
    for new, old in zip(paths, [*paths[1:], paths[0]], strict=True):
        source, _ = cold(old, SOURCE_BUDGET, SOURCE_SEEDS[0], "rules")
        figures = (
            median(accuracy(new, explore(new, WARM_BUDGET, s, "rules", start)[0]) for s in seeds)
            for start in (None, source)
        )
        print_row(new.stem, old.stem, *(f"{figure:.3f}" for figure in figures))
    return True


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    shared = os.environ.get("DSE_DATA", Path(__file__).resolve().parents[2] / "shared")
    parser.add_argument("parts", nargs="*", default=["cold", "warm", "rules"])
    parser.add_argument("--data", type=Path, default=shared, help="holds tuning/ and tenzing/")
    parser.add_argument("--seeds", type=int, default=9)
    parser.add_argument("--alone", action="store_true", help="leave the other tuners out")
    given = parser.parse_args()
    seeds, tables = range(given.seeds), sorted(given.data.glob("tenzing/*.csv"))

    def file(name):
        return given.data / "tuning" / f"{name}.json.gz"

    parts = {
        "cold": partial(against_peers, file, given.alone),
        "warm": partial(warm_starts, file),
        "rules": partial(warm_rules, tables),
    }
    if not seeds or set(given.parts) - set(parts):
        parser.error(f"The parts are {', '.join(parts)}, and --seeds must be at least 1.")
    if not tables or not all(file(name).exists() for pair in PAIRS for name in pair):
        parser.error(f"{given.data} lacks some of the data that docs/results.md lists.")
    print(f"Recorded times, on the replay backend: the median of {given.seeds} seeds.")
    met = [parts[name](seeds) for name in given.parts]
    return 0 if all(met) else 1


if __name__ == "__main__":
    with threadpool_limits(limits=1):
        sys.exit(main())

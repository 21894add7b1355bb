"""How much of the gain the edits keep, and what following the recipe risks.

    python benchmarks/advice.py edits [--seeds 3]
    python benchmarks/advice.py recipe [--data FOLDER] [--seeds 9] [--budget 50]

Every figure comes from a whole run with default settings, and from what its report says.
Exit status 1: a target was missed.
"""

import argparse
import json
import os
import statistics
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import dse
from dse.features.evaluation import follows
from dse.features.keys import answers_from_json
from dse.records.source import open_source

# The least share of the gain, from the program as written to the best schedule found.
PROGRAMS = [
    ("spmv", {}, 0.9),
    ("cg", {}, 0.9),
    ("halo", {}, 0.9),
    ("halo", {"neighbours": 26}, 0.8),
]
MOST_RISK = 0.025
LEAST_ACCURACY = {25: 0.951, 50: 0.972, 100: 0.977}  # The first release's, less 0.01.


def report_of(*program, **options):
    with TemporaryDirectory() as folder:
        run = dse.explore(*program, out=Path(folder, "run"), progress="none", **options)
        return json.loads((run.path / "report.json").read_bytes())


def edits(given):
    print(f"Simulated on the sim backend, budget 200, median of {given.seeds} seeds.\n")
    print("| Program | Share of the gain kept | Least | Edits | Target |\n|---|---|---|---|---|")
    met = True
    for name, settings, target in PROGRAMS:
        shares, counts = [], []
        for seed in range(given.seeds):
            report = report_of(name, settings, backend="sim", budget=200, seed=seed)
            written, best = report["best"]["over_written"]["seconds"], report["best"]["seconds"]
            edited = min([written, *(edit["seconds"] for edit in report["edits"])])
            shares.append((written - edited) / (written - best) if best < written else 1.0)
            counts.append(len(report["edits"]))
        share, title = (
            statistics.median(shares),
            " ".join([name, *map("{0[0]}={0[1]}".format, settings.items())]),
        )
        row = f"{share:.0%} | {min(shares):.0%} | {statistics.median(counts):g} | {target:.0%}"
        print(f"| {title} | {row} |", flush=True)
        met &= share >= target
    return met


def scores(path, budget, seed):
    """The recipe's risk and the rules' accuracy, both over the whole table."""
    table, report = open_source(path), report_of(replay=path, budget=budget, seed=seed)
    seconds = np.array([trial.seconds for trial in table.trials])

    def following(advice):
        schedules = [trial.schedule for trial in table.trials]
        return follows(answers_from_json(advice["keys"]), table.header.structure, schedules)

    # With no advice, any schedule may be written, and one time is stated for all.
    followers = seconds[following(report["recipe"])] if report["recipe"] else seconds
    stated = np.full(len(seconds), report["classes"][0]["median"])
    for rule in reversed(report["rules"]):
        stated[following(rule)] = rule["seconds"]
    risk = np.quantile(followers, 0.9) / seconds.min() - 1
    print(f"{path.name}, seed {seed}: {risk:.1%} over {len(followers)}", file=sys.stderr)
    return risk, np.mean(np.abs(stated / seconds - 1) <= 0.05)


def recipe(given):
    paths = sorted(given.data.glob("tenzing/*.csv")) or sorted(given.data.glob("*.csv"))
    if not paths:
        sys.exit(f"{given.data} holds no table.")
    print(f"Recorded times, budget {given.budget}, median of {given.seeds} seeds.\n")
    print("| Table | Risk in following the recipe | Rule accuracy |\n|---|---|---|")
    rows = []
    for path in paths:
        rows.append(np.median([scores(path, given.budget, s) for s in range(given.seeds)], axis=0))
        print(f"| {path.stem} | {rows[-1][0]:.1%} | {rows[-1][1]:.3f} |", flush=True)
    risk, accuracy = np.mean(rows, axis=0)
    least = LEAST_ACCURACY[given.budget]
    print(
        f"| Mean | {risk:.2%} | {accuracy:.3f} |\n| Target | {MOST_RISK:.1%} after 50 | {least} |"
    )
    return accuracy >= least and (risk <= MOST_RISK or given.budget < 50)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    shared = os.environ.get("DSE_DATA", Path(__file__).resolve().parents[2] / "shared")
    parser.add_argument("part", choices=["edits", "recipe"])
    parser.add_argument("--data", type=Path, default=shared, help="holds tenzing/*.csv, or *.csv")
    parser.add_argument("--seeds", type=int, choices=range(1, 100), metavar="N")
    parser.add_argument("--budget", type=int, choices=LEAST_ACCURACY, default=50)
    given = parser.parse_args()
    given.seeds = given.seeds or (3 if given.part == "edits" else 9)
    return 0 if {"edits": edits, "recipe": recipe}[given.part](given) else 1


if __name__ == "__main__":
    sys.exit(main())

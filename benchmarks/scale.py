"""The default search on `halo` with 26 neighbours and 4 streams, on simulated machines.

    python benchmarks/scale.py cost [--trials 2000] [--goal rules]
    python benchmarks/scale.py fastest [--machines 5]

Costs are the processor time of this process. Exit status 1: a target was missed.
"""

import argparse
import random
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from recorded_simulated import HiddenMachine
from threadpoolctl import threadpool_limits

from dse.core.record import Goal, Header, Record
from dse.core.trial import Trial
from dse.exploration.building import build_without_mpi
from dse.exploration.options import Options
from dse.programs.halo import halo
from dse.report import write_reports
from dse.rulebook.learning import learn_rules
from dse.search import DEFAULT, Task, create
from dse.space.base import draw
from dse.space.generated import GeneratedSpace

MOST_SECONDS, MOST_BYTES, MOST_REPORT_SECONDS, MOST_GROWTH = 0.5, 2e9, 30.0, 1.5
NOISE, CLASH = 0.01, 0.005
RANKS, STREAMS, STRETCH = 8, 4, 200


def trials_of(task: Task, machine: HiddenMachine) -> Iterator[tuple[Trial, float]]:
    """Each trial, with the seconds of search that it took."""
    strategy = create(DEFAULT, task)
    for _ in range(task.budget):
        began = time.process_time()
        proposal = strategy.ask()
        asking = time.process_time() - began
        assert proposal is not None
        trial = machine.measure(proposal.schedule)
        trial = replace(trial, purpose=proposal.purpose, notes=proposal.notes)
        began = time.process_time()
        strategy.tell(trial)
        yield trial, asking + time.process_time() - began


def _peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def cost(space: GeneratedSpace, goal: Goal, count: int) -> bool:
    machine = HiddenMachine(space.structure, 0, NOISE, CLASH)
    record = Record(Header(space.structure, "sim", STREAMS, RANKS, strategy=DEFAULT, goal=goal))
    costs, stretches = [], []
    print("| Trials | Search per trial, s | Peak memory, MB |\n| --- | --- | --- |")
    for trial, seconds in trials_of(Task(space, goal, count, 0), machine):
        record.trials.append(trial)
        costs.append(seconds)
        if len(costs) == STRETCH or len(record.trials) == count:
            stretches.append(sum(costs) / len(costs))
            peak = _peak_bytes()
            first = len(record.trials) - len(costs) + 1
            print(
                f"| {first} to {len(record.trials)} | {stretches[-1]:.3f} | {peak / 1e6:.0f} |",
                flush=True,
            )
            costs.clear()
    with tempfile.TemporaryDirectory() as folder:
        began = time.process_time()
        write_reports(record, Path(folder))
        reporting = time.process_time() - began
    peak = _peak_bytes()
    print(f"\nThe text, JSON and HTML reports take {reporting:.1f} s; peak {peak / 1e6:.0f} MB.")
    book = learn_rules(record)
    print(f"{len(book.rules)} rules. {book.reason or ''}")
    if book.accuracy:
        print(f"Accuracy {book.accuracy.value:.2f}; a single rule {book.accuracy.single_rule:.2f}.")
    for rule in book.rules:
        print(f"{rule.class_name}, {rule.seconds * 1e6:.0f} µs simulated ({rule.support} timed)")
        print(*(f"  {line}" for line in rule.lines), sep="\n")
    flat = stretches[-1] <= MOST_GROWTH * stretches[0]
    return (
        flat
        and max(stretches) <= MOST_SECONDS
        and peak <= MOST_BYTES
        and reporting <= MOST_REPORT_SECONDS
    )


def fastest(space: GeneratedSpace, machines: int) -> bool:
    """Each side picks by its noisy timings, and its pick is judged with no noise."""
    print("| Machine | Best of 1,000 random, µs | Best of 100 guided, µs | Ratio |")
    print("| --- | --- | --- | --- |")
    ratios = []
    for seed in range(machines):
        machine, rng = HiddenMachine(space.structure, seed, NOISE, CLASH), random.Random(seed)
        drawn = [machine.measure(draw(space, rng)) for _ in range(1000)]
        searched = [trial for trial, _ in trials_of(Task(space, "fastest", 100, seed), machine)]
        picks = (min(trials, key=lambda trial: trial.seconds or 0) for trials in (drawn, searched))
        blind, guided = (1e6 * machine.seconds(pick.schedule) for pick in picks)
        ratios.append(guided / blind)
        print(f"| {seed} | {blind:.1f} | {guided:.1f} | {ratios[-1]:.3f} |", flush=True)
    return max(ratios) <= 1


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=("cost", "fastest"))
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--goal", choices=("rules", "fastest"), default="rules")
    parser.add_argument("--machines", type=int, default=5)
    options = parser.parse_args()
    if min(options.trials, options.machines) < 1:
        parser.error("--trials and --machines must be at least 1.")
    space = GeneratedSpace(
        build_without_mpi(Options(halo, {"neighbours": 26}), RANKS).plan.structure, STREAMS
    )
    print(
        f"{len(space.structure.ops)} ops. Schedule times are simulated, with {NOISE:.0%} noise.\n"
    )
    if options.part == "cost":
        return 0 if cost(space, options.goal, options.trials) else 1
    return 0 if fastest(space, options.machines) else 1


if __name__ == "__main__":
    with threadpool_limits(limits=1):
        sys.exit(main())

"""Whole `dse report` and `dse predict` commands, against a checkout of another release.

    git worktree add /tmp/first d81606c
    python benchmarks/commands.py /tmp/first [--data FOLDER] [--trials 5000] [--repeats 3]

Each release works on runs that it made itself. A run's report.json spares this one from learning
the rules again, so each command is also timed on a copy without that file.
Exit status 1: a target was missed.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[1]
MOST_BYTES = 1e9


def run(release, *arguments):
    """The command's wall seconds and peak bytes."""
    command = [sys.executable, "-m", "dse", *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(release)}
    began = time.perf_counter()
    child = subprocess.Popen(command, cwd=release, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed in {release}.")
    return time.perf_counter() - began, usage.ru_maxrss * 1024


def commands(release, folder, table, trials):
    """Makes the runs, and gives each command with its title and target."""
    halo, replay = folder / "halo", folder / "replay"
    drawn = ["halo", "--backend", "sim", "--strategy", "random", "--budget", trials]
    for out, arguments in ((halo, drawn), (replay, ["--replay", table, "--budget", 50])):
        run(release, "explore", *arguments, "--progress", "none", "--out", out)
        out.with_suffix(".bare").mkdir()
        for name in ("run.json", "trials.jsonl"):
            os.link(out / name, out.with_suffix(".bare") / name)
    return [
        (f"`dse report`, {trials:,} trials of halo", ["report", halo], 10),
        ("The same with no report.json", ["report", halo.with_suffix(".bare")], None),
        ("`dse predict`, a run of 50 on a table", ["predict", replay, table], 3),
        ("The same with no report.json", ["predict", replay.with_suffix(".bare"), table], None),
        ("`dse predict`, a table on itself", ["predict", table, table], None),
    ]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    shared = os.environ.get("DSE_DATA", ROOT.parent / "shared")
    parser.add_argument("other", type=Path, help="a checkout of the release to compare with")
    parser.add_argument("--data", type=Path, default=shared, help="holds tenzing/spmv-150000.csv")
    parser.add_argument("--trials", type=int, default=5000)
    parser.add_argument("--repeats", type=int, choices=range(1, 100), metavar="N", default=3)
    given = parser.parse_args()
    table, releases = (
        given.data.resolve() / "tenzing/spmv-150000.csv",
        (given.other.resolve(), ROOT),
    )
    for needed in (table, releases[0] / "dse"):
        if not needed.exists():
            parser.error(f"{needed} does not exist.")
    print(f"Measured wall time, the least of {given.repeats} in turns.\n")
    print("| Command | Other, s | This, s | Ratio | Peak MB | Target |\n|---|---|---|---|---|---|")
    met = True
    with TemporaryDirectory() as theirs, TemporaryDirectory() as ours:
        folders = zip(releases, map(Path, (theirs, ours)), strict=True)
        both = [commands(release, folder, table, given.trials) for release, folder in folders]
        for (title, old, target), (_, new, _) in zip(*both, strict=True):
            turns = [(run(releases[0], *old), run(ROOT, *new)) for _ in range(given.repeats)]
            (before, _), (after, peak) = map(min, zip(*turns, strict=True))
            figures = f"{before:.1f} | {after:.1f} | {before / after:.1f} | {peak / 1e6:.0f}"
            print(f"| {title} | {figures} | {target or ''} |", flush=True)
            met &= before / after >= (target or 0) and peak < MOST_BYTES
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())

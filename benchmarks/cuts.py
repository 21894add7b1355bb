"""The edits for a plain stencil with one Range, against the best schedule of it cut by hand.

python benchmarks/cuts.py [--seeds 3] [--budget 100] [--platform FILE]     # on sim
"""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import mean, median

import numpy as np

import dse
from dse.measure.sim import SimBench
from dse.model.timeline.platform_file import stored_platform
from dse.records.source import open_source

ROWS, WIDTH = 2048, 16384
RANKS = 2
SLOW_NETWORK = "memory_bandwidth = 3e12\nnetwork_bandwidth = 3e9\nlatency = 15e-6\n"
# The version cut by hand gets more trials, and its best one counts, whether it is advised or not.
REFERENCE_SEARCH = {"budget": 150, "goal": "fastest", "seed": 100}
HAND_PIECES = {"top": (1, 2), "bulk": (2, ROWS), "bottom": (ROWS, ROWS + 1)}


def unused(*_):
    """sim calls no kernel."""


def stencil(comm, exchange_first: bool = False, by_hand: bool = False):
    """A sweep with a norm, two blocking exchanges and an allreduce."""
    p = dse.Program("stencil")
    old = p.input("old", np.zeros((ROWS + 2, WIDTH), "f4"))
    new = p.buffer("new", old.shape, "f4")
    norm = p.buffer("norm", 1, "f4")
    mine, total = (p.buffer(name, 1, "f4", host=True) for name in ("mine", "total"))
    up, down = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size

    def exchange(field):
        def row(number):
            return field.part(str(number), np.s_[number : number + 1])

        p.exchange(row(1), row(ROWS + 1), to=up, source=down, name="top", blocking=True)
        p.exchange(row(ROWS), row(0), to=down, source=up, name="bottom", blocking=True)

    def sweep(name, start, stop):
        rows = dse.Range(start, stop)
        buffers = dse.writes(new, rows), dse.reads(old, rows.widened(1)), dse.atomic(norm)
        # A piece that was cut by hand is not told its rows, so that dse leaves it as it is.
        bounds = (start, stop) if by_hand else (rows.start, rows.stop)
        p.kernel(name, unused, args=(*buffers, *bounds), bytes=8 * WIDTH * rows.size)

    p.kernel("clear", unused, writes=norm)
    if exchange_first:
        exchange(old)
    for name, bounds in (HAND_PIECES if by_hand else {"sweep": (1, ROWS + 1)}).items():
        sweep(name, *bounds)
    p.copy("fetch", norm, mine)
    if not exchange_first:
        exchange(new)
    p.allreduce(mine, total, blocking=True)
    return p


def explored(folder, settings, **flags):
    """The report, and each trial's simulated time with no noise."""
    out = Path(tempfile.mkdtemp(dir=folder))
    run = dse.explore(
        stencil, settings, backend="sim", ranks=RANKS, streams=3, out=out, progress="none", **flags
    )
    header = open_source(out).header
    bench = SimBench(header.structure, stored_platform(header), 0, header.wiring, RANKS)
    return json.loads(run.report("json")), [bench.seconds(row["schedule"]) for row in run.trials]


def row(folder, exchange_first, seeds, budget, platform):
    settings = {"exchange_first": exchange_first}
    _, times = explored(folder, settings | {"by_hand": True}, platform=platform, **REFERENCE_SEARCH)
    by_hand = min(times)
    edited = []
    for seed in range(seeds):
        report, times = explored(folder, settings, platform=platform, budget=budget, seed=seed)
        edited.append(times[report["edits"][-1]["trial"]] if report["edits"] else times[0])
    name = "Exchange, then sweep" if exchange_first else "Sweep, then exchange"
    shown = [f"{1e6 * each:.1f} µs" for each in (times[0], by_hand, median(edited))]
    gaps = [f"{summary(edited) / by_hand - 1:+.1%}" for summary in (median, mean, max)]
    return f"| {' | '.join([name, *shown, *gaps])} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--budget", type=int, default=100)
    parser.add_argument("--platform", type=Path, help="by default, a fast GPU on a slow network")
    given = parser.parse_args()
    print(
        f"Simulated on {RANKS} ranks, with {given.budget} trials and {given.seeds} seeds.\n\n"
        "| Step | As written | Best cut by hand | After the edits | Median gap | Mean | Worst |\n"
        "|---|---|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as folder:
        slow = Path(folder, "slow-network.toml")
        slow.write_text(SLOW_NETWORK)
        for exchange_first in (False, True):
            found = row(folder, exchange_first, given.seeds, given.budget, given.platform or slow)
            print(found, flush=True)


if __name__ == "__main__":
    main()

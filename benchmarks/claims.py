"""How often a run claims a gain that is not there, and how often it finds one that is.

python benchmarks/claims.py [--alike 30] [--gains 15] [--budget 16]

Half of the runs of like schedules have two busy processes for each core beside them. The other
half, and the runs with a gain, need an idle machine.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager

import numba
import numpy as np

import dse

OPS, STEPS = 5, 8000  # About 20 µs an op.


@numba.njit(nogil=True)
def spin(out, steps):
    value = 0.5
    for _ in range(steps):
        value = 3.9 * value * (1 - value)
    out[0] = value > 0


def alike(comm):
    """Equal host ops in any order, so that no schedule differs in its work or its syncs."""
    p = dse.Program("alike")
    for index in range(OPS):
        p.host(f"op{index}", spin, writes=p.buffer(f"out{index}", 1, host=True), args=(STEPS,))
    return p


def gain(comm):
    """One of the five ops can do with half of its work, which is a tenth of the step."""
    p = dse.Program("gain")
    for index in range(OPS):
        steps = STEPS if index else p.categorical("steps", [STEPS, STEPS // 2])
        p.host(f"op{index}", spin, writes=p.buffer(f"out{index}", 1, host=True), args=(steps,))
    return p


@contextmanager
def busy(count):
    # Each ends by itself if this process is killed.
    code = f"import os\nwhile os.getppid() == {os.getpid()}: sum(range(100000))"
    processes = [subprocess.Popen([sys.executable, "-S", "-c", code]) for _ in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def explore(program, seed, budget, crowd=0):
    """Whether the run gives an edit, and the speed-up that it claims, if any."""
    with tempfile.TemporaryDirectory() as out, busy(crowd):
        run = dse.explore(
            program, backend="cpu", budget=budget, seed=seed, out=out, progress="none"
        )
        report = json.loads((run.path / "report.json").read_text())
    speedup = report["best"]["over_written"]
    claimed = None if speedup["tie"] else speedup["value"]
    print(f"{program.__name__} {seed}, {crowd} busy: {len(report['edits'])} edits, {speedup}")
    return bool(report["edits"]), claimed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--alike", type=int, default=30)
    parser.add_argument("--gains", type=int, default=15)
    parser.add_argument("--budget", type=int, default=16)
    options = parser.parse_args()
    crowds = [0, 2 * len(os.sched_getaffinity(0))]
    false = [explore(alike, n, options.budget, crowds[n % 2]) for n in range(options.alike)]
    true = [explore(gain, seed, options.budget) for seed in range(options.gains)]
    for name, runs in (("idle", false[::2]), ("beside busy processes", false[1::2])):
        print(f"Like schedules, {name}: {sum(map(any, runs))} of {len(runs)} claim something.")
    found = [speedup for edit, speedup in true if edit and speedup]
    print(f"A gain of 10% (1.11x): {len(found)} of {len(true)} give an edit and a speed-up.")
    if found:
        print(f"Their speed-ups: median {np.median(found):.3f}x, mean {np.mean(found):.3f}x.")
    print("Times are measured on the cpu backend, on one rank.")


if __name__ == "__main__":
    main()

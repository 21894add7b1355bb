"""Trials per second with one group and with four, on kernels that sleep.

python benchmarks/groups.py
"""

import argparse
import tempfile
import time
from pathlib import Path

import dse
from dse.core.journal import End
from dse.records.source import open_source

# A trial runs a long schedule five times: to check it, to warm up, and for three samples.
ITERATION_SECONDS = 0.1


def nap(*arguments):
    *_, out, seconds = arguments
    time.sleep(seconds)
    out.fill(1)


def sleeping(comm):
    """Two chains of three kernels. On two streams they take about ITERATION_SECONDS."""
    p = dse.Program("sleeping")
    for chain in "ab":
        earlier = ()
        for link in range(3):
            out = p.buffer(f"{chain}{link}_out", 1)
            p.kernel(
                f"{chain}{link}", nap, reads=earlier, writes=out, args=(ITERATION_SECONDS / 4.8,)
            )
            earlier = out
        p.expect(out, 1.0)
    return p


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=int, default=200)
    budget = parser.parse_args().budget
    rates = {}
    for groups in (1, 4):
        with tempfile.TemporaryDirectory() as folder:
            options = {"backend": "cpu", "budget": budget, "progress": "none", "out": Path(folder)}
            start = time.perf_counter()
            dse.explore(sleeping, ranks=groups, groups=groups, **options)
            whole = time.perf_counter() - start
            (end,) = open_source(folder).lines(End)
        rates[groups] = budget / end.searching, budget / whole
        print(
            "{} group(s): {:.2f} trials/s searching, {:.2f} in all".format(groups, *rates[groups])
        )
    searching, whole = (four / one for four, one in zip(rates[4], rates[1], strict=True))
    print(f"4 groups over 1: {searching:.2f} while searching, {whole:.2f} over the whole command")
    print(f"(measured on the cpu backend, default strategy, {budget} trials)")


if __name__ == "__main__":
    main()

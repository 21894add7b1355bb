"""The default search against an expert's schedule, which it is not shown.

python benchmarks/experts.py [PROGRAM ...] [--sizes default cuda] [--seeds 5]     # on sim
mpirun -n 2 python benchmarks/experts.py --backend cpu --seeds 1
"""

import argparse
import tempfile
from contextlib import closing, contextmanager
from functools import wraps
from statistics import median

import dse
from dse import mpi
from dse.core.statistic import estimate
from dse.execute.binding import Binder
from dse.exploration.baselines import baselines
from dse.exploration.building import build_on, build_without_mpi
from dse.exploration.options import DEFAULT_STREAMS, Options
from dse.measure.bench import LiveBench
from dse.measure.heartbeat import Heartbeat
from dse.measure.sim import SimBench, choose_platform
from dse.program.loader import load_program
from dse.space.generated import GeneratedSpace

PROGRAMS = ("jacobi", "transpose", "train", "lookup")


def without_baseline(function):
    @wraps(function)
    def build(comm, **settings):
        program = function(comm, **settings)
        program._draft.baseline = None
        return program

    return build


def explore(options, comm, **flags):
    """The schedule that `dse explore` calls the best."""
    with tempfile.TemporaryDirectory() as folder:
        run = dse.explore(
            without_baseline(options.program),
            options.settings,
            backend=options.backend,
            progress="none",
            out=comm.bcast(folder) if comm else folder,
            ranks=options.ranks,
            **flags,
        )
        assert all(trial["purpose"] != "baseline" for trial in run.trials)
        assert all(trial["status"] == "ok" for trial in run.trials)
        best = run.best
        if comm:
            comm.Barrier()  # Rank 0's folder must last until all have read it.
    return best


@contextmanager
def judge(options, comm):
    """The plan, and what times some schedules: with no noise, or else in interleaved rounds."""
    if comm is None:
        plan = build_without_mpi(options, options.ranks).plan
        bench = SimBench(plan.structure, choose_platform(plan.structure, None), 0)
        yield plan, lambda schedules: list(map(bench.seconds, schedules))
        return
    built, chosen = build_on(options, comm, comm)
    with closing(chosen.backend), closing(Binder(built.plan, chosen.backend, comm)) as binder:
        live = LiveBench(binder, comm, Heartbeat())
        yield built.plan, lambda schedules: [estimate(each)[0] for each in live.race(schedules)]


def contest(options, comm, seeds, **flags):
    """The times of the serial order, of the expert's schedule, and of each seed's best."""
    found = [explore(options, comm, seed=seed, **flags) for seed in range(seeds)]
    with judge(options, comm) as (plan, times):
        space = GeneratedSpace(plan.structure, DEFAULT_STREAMS)
        written, *placings = (each.schedule for each in baselines(plan, space, flags["budget"]))
        # The expert gets the best placing of the syncs, which is then timed afresh like the rest.
        seconds = times(placings)
        return times([written, placings[seconds.index(min(seconds))], *found])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=PROGRAMS)
    parser.add_argument("--backend", choices=["sim", "cpu", "cuda"], default="sim")
    parser.add_argument("--sizes", nargs="+", choices=["default", "cuda"], default=["default"])
    parser.add_argument("--ranks", type=int, default=4, help="of the simulation")
    parser.add_argument("--budget", type=int, default=200)
    parser.add_argument("--goal", choices=["rules", "fastest"], default=Options().goal)
    parser.add_argument("--seeds", type=int, default=5)
    given = parser.parse_args()
    comm, ranks = None, given.ranks
    if given.backend != "sim":
        mpi.ask_for_threads("funneled")
        comm, ranks = mpi.api().COMM_WORLD, None

    def say(text):
        if comm is None or comm.rank == 0:
            print(text, flush=True)

    how = f"Measured on the {given.backend} backend" if comm else "Simulated"
    say(
        f"{how}, on {comm.size if comm else ranks} ranks, after {given.budget} trials with the "
        f"goal {given.goal}. Seeds: {given.seeds}. Times are for one iteration.\n\n"
        "| Program | Sizes | Serial order | Expert | Search | Over the expert | Worst seed |\n"
        + "|---" * 7
        + "|"
    )
    for name in given.programs:
        for sizes in given.sizes:
            function = load_program(name)
            settings = function.cuda_defaults if sizes == "cuda" else {}
            options = Options(function, settings, backend=given.backend, ranks=ranks)
            written, expert, *found = contest(
                options, comm, given.seeds, budget=given.budget, goal=given.goal
            )
            times = (f"{1e6 * each:,.1f} µs" for each in (written, expert, median(found)))
            gaps = (f"{each / expert - 1:+.1%}" for each in (median(found), max(found)))
            say(f"| {' | '.join([f'`{name}`', sizes, *times, *gaps])} |")


if __name__ == "__main__":
    main()

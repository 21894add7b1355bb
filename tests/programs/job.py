"""Run under mpirun: try every case in one job, since starting ranks is slow.

Rank 0 pickles what happened into the folder that holds the input files.
"""

import pickle
import random
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from mpi4py import MPI

import dse
from dse.execute.backends.choose import choose_executor
from dse.execute.backends.cpu import CpuBackend
from dse.execute.binding import Binder
from dse.exploration.baselines import baselines
from dse.measure.bench import LiveBench
from dse.measure.heartbeat import Heartbeat
from dse.program.kernels import bind_function
from dse.program.planning.plan import finish
from dse.program.ranks.agreement import agree
from dse.space.base import draw
from dse.space.encoding import arrange
from dse.space.generated import GeneratedSpace
from tests.programs.cases import CASES

comm = MPI.COMM_WORLD
rng = random.Random(comm.size)


@contextmanager
def broken(plan, op):
    """Make a kernel get one number slightly wrong, on the last rank only."""
    statement = next(each for each in plan.statements if each.op.name == op)
    kernels, sound = statement.action.kernels, statement.action.kernels[None]
    position = statement.action.arguments.index(statement.writes[0])

    def prepare(*arguments):
        call, output = bind_function(sound.cpu, arguments), arguments[position].reshape(-1)

        def slip():
            call()
            output[0] *= 1.001

        return slip

    if comm.rank == comm.size - 1:
        kernels[None] = dse.Kernel(dse.Prepared(prepare))
    yield
    kernels[None] = sound


def try_case(case, folder):
    settings = {
        name: folder / value if isinstance(value, Path) else value
        for name, value in case.settings.items()
    }
    plan = agree(finish(case.program(comm, **settings), case.staging, comm), comm)
    space = GeneratedSpace(plan.structure, 3)
    written = arrange(space)
    schedules = [proposal.schedule for proposal in baselines(plan, space)]
    schedules += [arrange(space, decisions) for decisions in case.decisions]
    schedules += [draw(space, rng) for _ in range(case.random_schedules)]
    with (
        closing(CpuBackend(choose_executor("native"))) as backend,
        closing(Binder(plan, backend, comm)) as binder,
    ):
        bench = LiveBench(binder, comm, Heartbeat())
        found = {"problems": [bench.check(bench.bind(schedule)) for schedule in schedules]}

        binder.memory.poison()
        bench.bind(schedules[-1]).run(case.iterations)
        buffers = {each.buffer.name: each.buffer for each in plan.draft.buffers}
        arrays = {name: np.array(binder.memory.array(buffers[name])) for name in case.keep}
        found["arrays"] = comm.gather(arrays)

        if case.breakable:
            with broken(plan, case.breakable):
                found["broken"] = bench.measure(written)
    return found


def main(folder):
    outcomes = {name: try_case(case, folder) for name, case in CASES.items()}
    if comm.rank == 0:
        (folder / f"{comm.size}.pickle").write_bytes(pickle.dumps(outcomes))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

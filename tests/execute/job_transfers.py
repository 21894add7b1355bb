"""Run every case and print the buffers that come out wrong."""

import json
import sys
from contextlib import closing

import numpy as np

from dse import mpi
from dse.execute.backends.choose import choose_backend, choose_executor
from dse.execute.binding import Binder
from dse.program.buffers import to_numpy
from dse.program.planning.plan import finish
from dse.program.ranks.agreement import agree
from tests.execute.transfers import CASES, build, schedule_of

world = mpi.api().COMM_WORLD
wrong = {}
for case in CASES:
    for backend_name, executor, staging in (each.split("/") for each in sys.argv[1:]):
        program, checks = build(case, world)
        plan = agree(finish(program, staging, world), world)
        with (
            closing(
                choose_backend(backend_name, world, choose_executor(executor)).backend
            ) as backend,
            closing(Binder(plan, backend, world)) as binder,
        ):
            bound = binder.bind(schedule_of(plan.structure))
            for _ in range(2):
                binder.memory.poison()
                bound.run()
            found = list(bound.called_back) + [
                f"{buffer.name} on rank {world.rank}"
                for buffer, answer in checks
                if not np.array_equal(to_numpy(binder.memory.array(buffer))[: len(answer)], answer)
            ]
        wrong[f"{case.__name__} {backend_name} {executor} {staging}"] = world.allreduce(found)
if world.rank == 0:
    print(json.dumps(wrong))

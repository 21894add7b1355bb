"""A bench in this process, on one rank unless it is given more."""

from contextlib import contextmanager

from dse import mpi
from dse.execute.backends.choose import choose_executor
from dse.execute.backends.cpu import CpuBackend
from dse.execute.binding import Binder
from dse.measure.bench import LiveBench
from dse.measure.heartbeat import Heartbeat
from dse.program.planning.plan import finish
from dse.program.ranks.agreement import agree
from dse.space.generated import GeneratedSpace


@contextmanager
def open_bench(executor, program, heartbeat=None, world=None, staging="none"):
    comm = world or mpi.api().COMM_SELF
    plan = finish(program, staging, comm)
    plan = agree(plan, comm) if world else plan
    backend = CpuBackend(choose_executor(executor))
    space = GeneratedSpace(plan.structure, 2)
    binder = Binder(plan, backend, comm)
    try:
        yield LiveBench(binder, comm, heartbeat or Heartbeat()), space
    finally:
        binder.close()
        backend.close()


def verdict(bench, schedule):
    """What a trial's checks say, with two runs in place of its timing."""
    bound = bench.bind(schedule)
    if problem := bench.check(bound):
        return problem
    for _ in range(2):
        bench.binder.memory.restore()
        bound.run()
    return bench.checker.after_timing(bound)

"""The name under which the exploration asks for the summary."""

from typing import NamedTuple

from dse import mpi
from dse.measure.checking.compared import summary
from dse.program.planning.plan import Plan


class Checks(NamedTuple):
    plan: Plan

    def summary(self, comm: mpi.Comm) -> str:
        return summary(self.plan, comm)

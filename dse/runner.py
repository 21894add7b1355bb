"""Run a stored schedule outside a search: to use it, to time it again, or under a profiler."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from dse import mpi
from dse.cluster.together import together
from dse.core.schedule import Schedule
from dse.errors import DseError, InputError, unknown_name
from dse.execute.binding import Binder, Bound
from dse.exploration.building import build_on
from dse.exploration.options import Options
from dse.measure.bench import LiveBench
from dse.measure.heartbeat import Heartbeat
from dse.program.buffers import to_numpy
from dse.program.loader import ProgramFunction


class Timing(NamedTuple):
    seconds: float
    samples: tuple[float, ...]
    provenance: str


class Runner:
    """A program built on the ranks of `comm`, by default all. Every rank makes the same calls."""

    def __init__(
        self,
        program: str | ProgramFunction,
        settings: Mapping[str, Any] | None = None,
        *,
        backend: str = "auto",
        staging: str = "auto",
        comm: Any = None,
        executor: str = "native",
    ) -> None:
        options = Options(
            program, settings or {}, backend=backend, staging=staging, executor=executor
        ).checked()
        if options.backend == "sim":
            raise InputError("A Runner needs a live backend: auto, cuda or cpu.")
        mpi.ask_for_threads("funneled")
        self._comm = (mpi.api().COMM_WORLD if comm is None else comm).Dup()
        with together(self._comm.Dup()):
            built, chosen = build_on(options, self._comm, self._comm)
        self._binder = Binder(built.plan, chosen.backend, self._comm)
        self._bench = LiveBench(self._binder, self._comm, Heartbeat())
        self._bound: dict[Schedule, Bound] = {}

    def run(self, schedule: Schedule, iterations: int = 1, *, nvtx: bool = False) -> None:
        """Run from the program's inputs, unchecked. `nvtx` names each step for Nsight."""
        bound = self._annotated(self._bind(schedule)) if nvtx else self._bind(schedule)
        self._binder.memory.restore()
        bound.run(iterations)
        self._binder.backend.drain()
        if failure := self._binder.statuses.take_failure():
            raise DseError(failure)

    def time(self, schedule: Schedule) -> Timing:
        """Check and time the schedule as a search does."""
        self._bind(schedule)
        trial = self._bench.measure(schedule)
        if trial.seconds is None:
            raise DseError(f"The schedule's status is '{trial.status}'. {trial.message}")
        provenance = f"measured on the {self._binder.backend.name} backend"
        return Timing(trial.seconds, trial.samples, provenance)

    def read(self, buffer: str) -> np.ndarray[Any, Any]:
        """A host copy of this rank's buffer of that name, as the last schedule left it."""
        declared = (each.buffer for each in self._binder.plan.draft.buffers)
        used = {each.name: each for each in declared if each in self._binder.memory}
        if buffer not in used:
            raise unknown_name("buffer in use", buffer, used)
        return to_numpy(self._binder.memory.array(used[buffer])).copy()

    def close(self) -> None:
        """Free the requests and streams. `with` does it too."""
        self._binder.close()
        self._binder.backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _bind(self, schedule: Schedule) -> Bound:
        if not isinstance(schedule, Schedule):
            raise InputError(f"A schedule is needed, such as a run's `best`, not {schedule!r}.")
        if schedule not in self._bound:
            plan = self._binder.plan
            if set(schedule.order) != set(plan.active(schedule.choices)):
                odd = sorted(set(schedule.order) ^ set(plan.active(schedule.choices)))
                raise InputError(
                    f"The schedule and the program differ in the ops {', '.join(odd)}. Use the "
                    f"settings and staging of the schedule's run; staging here is '{plan.staging}'."
                )
            self._bound[schedule] = self._bench.bind(schedule)
        return self._bound[schedule]

    def _annotated(self, bound: Bound) -> Bound:
        cupy = getattr(self._binder.backend, "cupy", None)
        if cupy is None or not cupy.cuda.nvtx.available:
            raise InputError("NVTX ranges need the cuda backend, and a CuPy built with NVTX.")
        nvtx = cupy.cuda.nvtx
        steps = bound.schedule.steps
        return bound.between(
            lambda each: ([partial(nvtx.RangePush, str(steps[each.step]))], [nvtx.RangePop])
        )

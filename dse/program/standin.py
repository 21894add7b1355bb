"""Build a program for several ranks without MPI: each rank is a thread."""

import copy
import math
import operator
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np

from dse.core.structure import Structure
from dse.errors import InputError, ProgramError
from dse.program.agreement import agree
from dse.program.loader import ProgramFunction, call_program
from dse.program.plan import Plan, finish
from dse.program.posts import constant, proc_null
from dse.program.staging import Staging

MAX_RANKS = 1024
_UNDEFINED = -32766  # In every MPI.
_T = TypeVar("_T")


class _Job:
    """Where the threads exchange values. If all are waiting or gone, none can go on."""

    def __init__(self, size: int) -> None:
        self._changed = threading.Condition()
        self._meetings: dict[Hashable, dict[int, Any]] = {}
        self._running = size

    def share(self, meeting: Hashable, size: int, rank: int, value: Any) -> list[Any] | None:
        with self._changed:
            offers = self._meetings.setdefault(meeting, {})
            offers[rank] = value
            if len(offers) == size:
                del self._meetings[meeting]
                self._running += size - 1
                self._changed.notify_all()
            else:
                self.pause()
                self._changed.wait_for(lambda: len(offers) == size or self._running <= 0)
            return [offers[each] for each in range(size)] if len(offers) == size else None

    def pause(self) -> None:
        with self._changed:
            self._running -= 1
            if self._running <= 0:
                self._changed.notify_all()


class _StrandedError(ProgramError):
    pass


class _NullComm:
    """COMM_NULL, where mpi4py is not loaded."""

    def __bool__(self) -> bool:
        return False

    def Get_group(self) -> None:
        raise ProgramError("The program uses a communicator on a rank that it leaves out.")


class StandInComm:
    """The calls of an mpi4py communicator that a program's set-up is likely to use."""

    def __init__(self, job: _Job, members: Sequence[int], rank: int, key: Hashable = ()) -> None:
        self._job = job
        self._key = key  # The same on all its ranks, and on no other communicator.
        self._splits = 0
        self.members = members  # As ranks of the job.
        self.rank = rank
        self.size = len(members)

    def Get_rank(self) -> int:
        return self.rank

    def Get_size(self) -> int:
        return self.size

    def _share(self, call: str, value: Any) -> list[Any]:
        offers = self._job.share(self._key, self.size, self.rank, (call, copy.deepcopy(value)))
        if offers is None:
            rank = self.members[self.rank]
            raise _StrandedError(f"Rank {rank} makes a collective call that another does not.")
        for rank, (theirs, _) in enumerate(offers):
            if theirs != offers[0][0]:
                raise ProgramError(
                    f"The ranks make different collective calls: where rank 0 is in "
                    f"{offers[0][0]}, rank {rank} is in {theirs}."
                )
        return [value for _, value in offers]

    def barrier(self) -> None:
        self._share("barrier", None)

    Barrier = barrier

    def allgather(self, sendobj: Any) -> list[Any]:
        return copy.deepcopy(self._share("allgather or a reduction", sendobj))

    def gather(self, sendobj: Any, root: int = 0) -> list[Any] | None:
        values = self._share("gather", sendobj)
        return values if self.rank == root else None

    def bcast(self, obj: Any = None, root: int = 0) -> Any:
        return copy.deepcopy(self._share("bcast", obj if self.rank == root else None)[root])

    def scatter(self, sendobj: Any = None, root: int = 0) -> Any:
        return self._share("scatter", sendobj)[root][self.rank]

    def alltoall(self, sendobj: Any) -> list[Any]:
        return [row[self.rank] for row in self._share("alltoall", list(sendobj))]

    def allreduce(self, sendobj: Any, op: Callable[[Any, Any], Any] = operator.add) -> Any:
        return reduce(op, self.allgather(sendobj))

    def reduce(
        self, sendobj: Any, op: Callable[[Any, Any], Any] = operator.add, root: int = 0
    ) -> Any:
        total = self.allreduce(sendobj, op)
        return total if self.rank == root else None

    def exscan(self, sendobj: Any, op: Callable[[Any, Any], Any] = operator.add) -> Any:
        earlier = self.allgather(sendobj)[: self.rank]
        return reduce(op, earlier) if earlier else None

    def Bcast(self, buf: Any, root: int = 0) -> None:
        buf[...] = self.bcast(buf, root)

    def Get_group(self) -> "StandInComm":
        return self

    def Translate_ranks(self, ranks: None, group: "StandInComm") -> list[int]:
        return [group.members.index(member) for member in self.members]

    def Split(self, color: int = 0, key: int = 0) -> Any:
        return self._split(StandInComm, color, key)

    def Dup(self) -> Any:
        return self.Split()

    Clone = Dup

    def Free(self) -> None:
        pass

    free = Free

    def Create_cart(
        self,
        dims: Sequence[int],
        periods: Sequence[bool] | bool | None = None,
        reorder: bool = False,
    ) -> Any:
        if min(dims, default=1) < 1 or math.prod(dims) > self.size:
            raise ProgramError(
                f"Create_cart cannot lay {self.size} ranks on a grid of {list(dims)}."
            )
        wrapped = list(np.broadcast_to(False if periods is None else periods, len(dims)))
        color = 0 if self.rank < math.prod(dims) else _UNDEFINED
        return self._split(partial(StandInCart, dims, wrapped), color)

    def _split(self, make: Callable[..., "StandInComm"], color: int, key: int = 0) -> Any:
        offers = self._share("Split, Dup or Create_cart", (color, key))
        self._splits += 1
        if color == _UNDEFINED:
            return constant("COMM_NULL", _NullComm())
        if color < 0:
            raise ProgramError(f"A color of Split must be from 0, or UNDEFINED, not {color}.")
        ranks = [r for _, r in sorted((k, r) for r, (c, k) in enumerate(offers) if c == color)]
        members = [self.members[rank] for rank in ranks]
        return make(self._job, members, ranks.index(self.rank), (self._key, self._splits, color))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        offered = ", ".join(sorted(each for each in dir(type(self)) if each[0] != "_"))
        raise ProgramError(
            f"The program's set-up uses comm.{name}, which needs a real MPI job. "
            f"Without one, the communicator offers {offered}."
        )


class StandInCart(StandInComm):
    """Ranks on a grid, in row-major order."""

    def __init__(self, dims: Sequence[int], periods: Sequence[bool], *rest: Any) -> None:
        super().__init__(*rest)
        self.dims, self.periods = list(map(int, dims)), list(map(int, periods))
        self.dim = self.ndim = len(dims)
        self.coords = self.Get_coords(self.rank)
        self.topo = self.dims, self.periods, self.coords

    def Get_dim(self) -> int:
        return self.dim

    def Get_topo(self) -> tuple[list[int], list[int], list[int]]:
        return self.topo

    def Get_coords(self, rank: int) -> list[int]:
        return list(map(int, np.unravel_index(rank, self.dims)))

    def Get_cart_rank(self, coords: Sequence[int]) -> int:
        modes: Any = tuple("wrap" if periodic else "raise" for periodic in self.periods)
        return int(np.ravel_multi_index(tuple(coords), self.dims, modes))

    def Shift(self, direction: int, disp: int) -> tuple[int, int]:
        def neighbour(step: int) -> int:
            coords = list(self.coords)
            coords[direction] += step
            inside = self.periods[direction] or 0 <= coords[direction] < self.dims[direction]
            return self.Get_cart_rank(coords) if inside else proc_null()

        return neighbour(-disp), neighbour(disp)

    def Sub(self, remain_dims: Sequence[bool]) -> Any:
        kept = np.asarray(remain_dims, bool)
        color = self.Get_cart_rank(list(np.where(kept, 0, self.coords)))
        grid = (list(np.asarray(each)[kept]) for each in (self.dims, self.periods))
        return self._split(partial(StandInCart, *grid), color)

    def Dup(self) -> Any:
        return self.Sub([True] * self.dim)

    Clone = Dup


def on_ranks(ranks: int, work: Callable[[StandInComm], _T]) -> list[_T]:
    """Run `work` once for each rank, and raise the error that caused any others."""
    if not 1 <= ranks <= MAX_RANKS:
        raise InputError(f"Without MPI, the rank count must be from 1 to {MAX_RANKS}, not {ranks}.")
    job = _Job(ranks)

    def run(rank: int) -> _T:
        try:
            return work(StandInComm(job, range(ranks), rank))
        finally:
            job.pause()

    with ThreadPoolExecutor(ranks) as pool:
        futures = [pool.submit(run, rank) for rank in range(ranks)]
    errors = [error for future in futures if (error := future.exception()) is not None]
    if errors:
        raise min(errors, key=lambda error: isinstance(error, _StrandedError))
    return [future.result() for future in futures]


def plan_without_mpi(
    function: ProgramFunction, ranks: int, settings: Mapping[str, Any], staging: Staging = "none"
) -> tuple[Plan, dict[str, str]]:
    """Rank 0's plan, and the digests of all ranks."""

    def build(comm: StandInComm) -> tuple[Plan, dict[str, str]]:
        return agree(finish(call_program(function, comm, settings), staging, comm), comm)

    return on_ranks(ranks, build)[0]


def structure_of(function: ProgramFunction, ranks: int, settings: Mapping[str, Any]) -> Structure:
    return plan_without_mpi(function, ranks, settings)[0].structure

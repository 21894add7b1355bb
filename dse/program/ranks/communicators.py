"""Stand-ins for mpi4py's communicators, whose ranks are threads."""

import copy
import math
import operator
import threading
from collections.abc import Callable, Hashable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from dse.errors import ProgramError
from dse.program.builder.posts import constant, proc_null

_UNDEFINED = -32766  # In every MPI.
_Op = Callable[[Any, Any], Any]


class Job:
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


class StrandedError(ProgramError):
    pass


class _NullComm:
    """COMM_NULL, where mpi4py is not loaded."""

    def __bool__(self) -> bool:
        return False

    def Get_group(self) -> None:
        raise ProgramError("The program uses a communicator on a rank that it leaves out.")


class StandInComm:
    """The calls of an mpi4py communicator that a program's set-up is likely to use."""

    def __init__(self, job: Job, members: Sequence[int], rank: int, key: Hashable = ()) -> None:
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
            raise StrandedError(f"Rank {rank} makes a collective call that another does not.")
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

    def allreduce(self, sendobj: Any, op: _Op = operator.add) -> Any:
        return reduce(op, self.allgather(sendobj))

    def reduce(self, sendobj: Any, op: _Op = operator.add, root: int = 0) -> Any:
        total = self.allreduce(sendobj, op)
        return total if self.rank == root else None

    def exscan(self, sendobj: Any, op: _Op = operator.add) -> Any:
        earlier = self.allgather(sendobj)[: self.rank]
        return reduce(op, earlier) if earlier else None

    def Bcast(self, buf: Any, root: int = 0) -> None:
        buf[...] = self.bcast(buf, root)

    def Allgather(self, sendbuf: Any, recvbuf: Any) -> None:
        recvbuf.flat = np.ravel(self.allgather(sendbuf))

    def Alltoall(self, sendbuf: Any, recvbuf: Any) -> None:
        recvbuf.flat = np.ravel(self.alltoall(sendbuf.reshape(self.size, -1)))

    def Allreduce(self, sendbuf: Any, recvbuf: Any, op: _Op = operator.add) -> None:
        given = recvbuf if sendbuf is constant("IN_PLACE") else sendbuf
        recvbuf.flat = self.allreduce(given.ravel(), np.vectorize(op, [given.dtype]))

    def Get_group(self) -> "StandInComm":
        return self

    def Translate_ranks(self, ranks: None, group: "StandInComm") -> list[int]:
        return [group.members.index(member) for member in self.members]

    def Split(self, color: int = 0, key: int = 0) -> Any:
        return self._split(StandInComm, color, key)

    def Split_type(self, split_type: int, key: int = 0) -> Any:
        return self.Split(0 if split_type != _UNDEFINED else _UNDEFINED, key)

    def Dup(self) -> Any:
        return self.Split()

    Clone = Dup

    def Free(self) -> None:
        self.members = ()

    free = Free

    def __bool__(self) -> bool:
        return bool(self.members)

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
        ranks = [rank for rank, (theirs, _) in enumerate(offers) if theirs == color]
        ranks.sort(key=lambda rank: offers[rank][1])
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

"""Each rank gathers a batch of rows, of which row r belongs to rank r % ranks.

Low rows are asked for most, so a rank may cache the lowest of its peers' rows. Owners may change
their rows, so a copy is kept for only `lifetime` iterations: each iteration fetches that share of
the cache again, along with the rows that missed. Too large a cache thus costs more than it saves.
"""

from typing import Any

import numpy as np

import dse
from dse.programs.lookup.kernels import copy_rows
from dse.programs.values import check_range, value_at


def lookup(
    comm: Any,
    rows: int = 65536,
    width: int = 64,
    batch: int = 8192,
    lifetime: int = 8,
    seed: int = 0,
) -> dse.Program:
    """Gather a batch of a table's rows, drawn by Zipf's law. Each rank has `rows` of the table."""
    check_range("width", width, 1, 2**16)
    check_range("rows", rows, 1, (2**31 - 1) // width)
    check_range("batch", batch, 1, (2**30 - 1) // width)
    check_range("lifetime", lifetime, 1, 2**31 - 1)
    check_range("seed", seed, 0, 2**31 - 1)
    rank, ranks = comm.rank, comm.size
    exponents = np.random.default_rng([seed, rank]).random(batch)
    wanted = ((rows * ranks + 1) ** exponents).astype(int) - 1
    own = wanted % ranks == rank

    def contents(numbers: Any) -> Any:
        return value_at(numbers[:, None] * width + np.arange(width)).astype(np.float32)

    p = dse.Program("lookup")
    table = p.input("table", contents(np.arange(rows) * ranks + rank))
    out = p.buffer("out", (batch, width), np.float32)

    def move(name: str, source: dse.Buffer, take: Any, target: dse.Buffer, put: Any) -> None:
        take = take if isinstance(take, dse.Buffer) else p.input(f"{name} from", take)
        p.kernel(
            name,
            copy_rows,
            reads=(source, take, p.input(f"{name} to", put)),
            writes=target,
            args=(take.size, width),
            threads=take.size * width,
            flops=0,
            bytes=take.size * (8 * width + 16),
        )

    def fetch(numbers: Any, arrived: dse.Buffer) -> None:
        """Bring rows, which are in order of owner, into `arrived`."""
        places, owners = np.divmod(numbers, ranks)
        theirs = np.bincount(owners, minlength=ranks)
        mine = np.array(comm.alltoall(theirs))
        for way in p.alternatives("the transfer", ["two-sided", "one-sided"]):
            if way == "one-sided":
                runs = zip(owners, places * width, [width] * len(places), strict=True)
                p.wait(p.get(table, arrived, runs))
                continue
            # `asked` is an input, since scratch is spoilt, and `pack` would then leave the table.
            asking, asked = p.inputs(asking=places, asked=np.zeros(mine.sum(), np.int64))
            to, source = dict(enumerate(theirs)), dict(enumerate(mine))
            p.wait(*p.exchange(asking, asked, to=to, source=source, name="numbers"))
            packed = p.buffer("packed", (asked.size, width), np.float32)
            move("pack", table, asked, packed, np.arange(asked.size))
            to, source = dict(enumerate(mine * width)), dict(enumerate(theirs * width))
            p.wait(*p.exchange(packed, arrived, to=to, source=source, name="rows"))

    move("own", table, wanted[own] // ranks, out.part("own"), np.flatnonzero(own))
    of_peers = np.flatnonzero(np.arange(2 * rows if ranks > 1 else 0) % ranks != rank)
    sizes = sorted({0, *(len(of_peers[: rows // 4**n]) for n in range(1, 5))})
    traffic = {}
    for size in p.alternatives("the rows in the cache", sizes):
        cached, expired = of_peers[:size], np.arange(0, size, lifetime)
        hit = np.isin(wanted, np.delete(cached, expired))
        missed = ~own & ~hit
        needed = np.union1d(wanted[missed], cached[expired])
        by_owner = np.argsort(needed % ranks, kind="stable")
        arrival = np.argsort(by_owner)
        arrived = p.buffer("arrived", (len(needed), width), np.float32)
        fetch(needed[by_owner], arrived)
        taken = arrival[np.searchsorted(needed, wanted[missed])]
        move("misses", arrived, taken, out.part("misses"), np.flatnonzero(missed))
        if size:
            stale = contents(cached)
            stale[expired] = np.nan
            cache = p.input("cache", stale)
            taken = np.searchsorted(cached, wanted[hit])
            move("hits", cache.part("fresh"), taken, out.part("hits"), np.flatnonzero(hit))
            taken = arrival[np.searchsorted(needed, cached[expired])]
            move("refill", arrived, taken, cache.part("expired"), expired)
            p.expect(cache, contents(cached), rtol=0, atol=0)
        traffic[size] = comm.allreduce(len(needed))
    p.expect(out, contents(wanted), rtol=0, atol=0)

    # The expert takes the cache that leaves least to fetch, and hides the rest behind one get.
    size = min(sizes, key=traffic.__getitem__)
    steps: list[Any] = ["post_get", ("own", 0), "wait_get", ("misses", 0)]
    if size:
        steps = ["post_get", ("own", 0), ("hits", 0), "wait_get", ("misses", 0), ("refill", 1)]
    p.baseline(steps, {"the rows in the cache": size, "the transfer": "one-sided"})
    return p


vars(lookup)["cuda_defaults"] = {"rows": 2**19, "batch": 2**16}  # Too large for a GPU's cache.

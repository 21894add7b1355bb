"""A program for each way to move data, with its answer worked out in NumPy."""

import random
from functools import partial

import numpy as np

import dse
from dse.core.structure import POLLING
from dse.program.builder.posts import constant
from dse.space.base import draw
from dse.space.encoding import arrange
from dse.space.generated import GeneratedSpace

RECORD = np.dtype([("position", "f8", 3), ("id", "i4")], align=True)


def values(rank, size):
    return 100.0 * (rank + 1) + np.arange(size)


def collectives(p, given, comm=None):
    """Every collective, apart and in place. `given` has the rank and size of `comm`."""
    me, n = (given.Get_rank(), given.Get_size()) if given else (0, 1)
    root, even, uneven = n - 1, [2] * n, [(r + 2) % 3 + r for r in range(n)]

    def case(call, out, answer, *counts, whole=None, **terms):
        """`whole` is the contents before and after, in place. No answer is for an unused buffer."""
        name = f"{call}{len(counts)}"
        source = None if out is None else p.input(f"{name} out", out)
        into = None if answer is None else p.buffer(f"{name} into", len(answer))
        post = getattr(p, call)
        p.wait(post(source, into, *counts, name=name, comm=comm, **terms))
        both = p.input(f"{name} both", whole[0].copy())
        p.wait(post(both, both, *counts, name=f"{name}_in_place", comm=comm, **terms))
        checks.append((into, answer if given else None))
        checks.append((both, whole[1] if given else whole[0]))

    checks = []
    total = sum(values(r, 4) for r in range(n))
    case("allreduce", values(me, 4), total, whole=(values(me, 4), total))
    most = values(root, 4)
    kept = values(me, 4)
    at_root = most if me == 0 else None
    case("reduce", kept, at_root, op="max", whole=(kept, most if me == 0 else kept))
    for form, counts in (("", even), ("v", uneven)):
        extra, size = (counts,) * bool(form), sum(counts)
        mine = slice(sum(counts[:me]), sum(counts[: me + 1]))
        own, joined = values(me, counts[me]), np.hstack([values(*run) for run in enumerate(counts)])
        placed = np.zeros(size)
        placed[mine] = own
        case(f"allgather{form}", own, joined, *extra, whole=(placed, joined))
        at_root, after = (joined, joined) if me == root else (None, placed)
        case(f"gather{form}", own, at_root, *extra, root=root, whole=(placed, after))
        before = joined if me == root else np.zeros(size)
        case(f"scatter{form}", at_root, own, *extra, root=root, whole=(before, after))
        share = sum(values(r, size) for r in range(n))[mine]
        case("reduce_scatter", values(me, size), share, *extra, whole=(values(me, size), share))
        sizes = [[(a + b) % 3 if form else 2 for b in range(n)] for a in range(n)]
        out = values(me, sum(sizes[me]))
        runs = [values(r, sum(sizes[r][: me + 1]))[sum(sizes[r][:me]) :] for r in range(n)]
        answer = np.hstack(runs)
        case(f"alltoall{form}", out, answer, *[sizes[me]] * 2 * bool(form), whole=(out, answer))
    shared = p.input("shared", values(me, 3))
    p.wait(p.bcast(shared, root=root, comm=comm), p.barrier(comm=comm))
    return [*checks, (shared, values(root, 3))]


def on_all_ranks(p, comm):
    return collectives(p, comm)


def in_reversed_halves(p, comm):
    half = comm.Split(comm.rank % 2, -comm.rank)
    return collectives(p, half, half)


def with_a_rank_left_out(p, comm):
    rest = comm.Split(0 if comm.rank else constant("UNDEFINED", -32766))
    return collectives(p, rest, rest)


def lopsided(p, comm):
    """An alltoallv in which a rank does not get what it gives, and a logical reduction."""
    me, ranks = comm.rank, range(comm.size)
    out = p.input("out", np.full(sum(ranks), float(me)))
    into, any_set = p.buffer("into", me * comm.size), p.buffer("any", 2, bool)
    p.wait(p.alltoallv(out, into, ranks, [me] * comm.size))
    p.wait(p.allreduce(p.input("flags", np.array([me == 1, False])), any_set, op="lor"))
    return [(into, np.repeat(ranks, me)), (any_set, [True, False])]


def open_chain(p, comm):
    grid = comm.Split(0, -comm.rank).Create_cart([comm.size], periods=[False])
    x, ghost = p.inputs(x=values(grid.rank, 4), ghost=np.zeros(4))
    left, right = grid.Shift(0, 1)
    p.wait(*p.exchange(x, ghost, to=right, source=left, comm=grid))
    return [(ghost, values(grid.rank - 1, 4) if grid.rank else np.zeros(4))]


def records(p, comm):
    def of(rank):
        return np.array([(values(rank, 3), rank), (-values(rank, 3), 7)], RECORD)

    left, right = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
    x = p.input("x", of(comm.rank))
    sent, got = p.inputs(sent=np.zeros(2, RECORD), got=np.zeros(1, RECORD))
    everyone = p.input("all", np.zeros(2 * comm.size, RECORD))
    p.wait(*p.exchange(x, sent, to=right, source=left), p.allgather(x, everyone))
    p.wait(p.get(x, got, [(right, 1, 1)]))
    joined = np.hstack([of(rank) for rank in range(comm.size)])
    return [(sent, of(left)), (everyone, joined), (got, of(right)[1:])]


def narrow_types(p, comm):
    checks = []
    for code in "?bHeFD":
        x, joined = (
            p.input(code, np.full(2, comm.rank, code)),
            p.buffer(f"{code}s", (comm.size, 2), code),
        )
        p.wait(p.allgather(x, joined, name=code))
        checks.append((joined, np.indices(joined.shape)[0].astype(code)))
    return checks


def one_sided(p, comm):
    me, n = comm.rank, comm.size
    left, right = (me - 1) % n, (me + 1) % n
    table, inbox = p.inputs(table=values(me, 8), inbox=np.zeros(10))
    rows, fresh, copied = p.buffers(rows=5, fresh=8, copied=8 * (me > 0))
    scattered = p.get(table, rows, [(right, 6, 2), (left, 3, 1), (right, 0, 2)], name="rows")
    p.copy("refresh", table, fresh)
    changing = p.get(fresh, copied, left if me else None, name="fresh")
    p.wait(p.put(table, inbox, [(right, 5, 5), (left, 0, 3)]), changing, scattered)
    theirs, others = values(right, 8), values(left, 8)
    return [
        (rows, np.hstack([theirs[6:], others[3:4], theirs[:2]])),
        (copied, others[: 8 * (me > 0)]),
        (inbox, np.hstack([theirs[5:], 0, 0, others[:5]])),
    ]


class _Blocking:
    """A program whose every transfer is the blocking call."""

    def __init__(self, p):
        self.input, self.buffer, self._p = p.input, p.buffer, p

    def wait(self, *requests):
        pass

    def __getattr__(self, name):
        return partial(getattr(self._p, name), blocking=True)


def blocking_collectives(p, comm):
    rest = comm.Split(0 if comm.rank else constant("UNDEFINED", -32766))
    count = p.input("count", np.ones(1))
    p.allreduce(count, count, comm=rest, name="rest", blocking=True)
    return [(count, [comm.size - 1.0 if comm.rank else 1.0]), *collectives(_Blocking(p), comm)]


def blocking_messages(p, comm):
    """Too long to be buffered: a ring, an open chain, and each blocking side beside a post."""
    me, n, size = comm.rank, comm.size, 20_000
    left, right = (me - 1) % n, (me + 1) % n
    before, after = left if me else None, right if right else None
    x = p.input("x", values(me, size))
    ring, chain, pair, sent, taken = (p.input(name, np.zeros(size)) for name in "abcde")
    p.exchange(x, ring, to=right, source=left, name="ring", blocking=True)
    p.synchronize()
    p.exchange(x, chain, to=after, source=before, name="chain", blocking=True)
    p.receive(pair, before, name="pair", blocking=True)
    p.send(x, after, name="pair", blocking=True)
    request = p.receive(sent, left, name="sent")
    p.send(x, right, name="sent", blocking=True)
    p.wait(request)
    request = p.send(x, right, name="taken")
    p.receive(taken, left, name="taken", blocking=True)
    p.wait(request)
    theirs = values(left, size)
    at_an_end = theirs if me else np.zeros(size)
    return [(ring, theirs), (chain, at_an_end), (pair, at_an_end), (sent, theirs), (taken, theirs)]


def polled(p, comm):
    left, right = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
    x, (into, copied) = p.input("x", values(comm.rank, 4)), p.buffers(into=4, copied=4)
    p.allow_polling()
    requests = p.exchange(x, into, to=right, source=left)
    p.copy("bulk", x, copied)
    p.synchronize()
    p.wait(*requests)
    return [(into, values(left, 4)), (copied, values(comm.rank, 4))]


def gaps(p, comm):
    """A column and a face are sent, received and copied, posted and blocking."""
    me, left, right = comm.rank, (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
    ours, theirs = (values(rank, 120).reshape(4, 5, 6) for rank in (me, left))
    cube, face = p.input("cube", ours), p.buffer("face", 6)
    east, west = np.s_[1:3, 1:4, 4:5], np.s_[1:3, 1:4, 0:1]
    north, south, inside = np.s_[:, 4:5, 1:3], np.s_[:, 0:1, 1:3], np.s_[1:3, 1:4, 2:3]
    parts = [cube.part(str(n), each) for n, each in enumerate((east, west, north, south, inside))]
    p.wait(*p.exchange(parts[0], parts[1], to=right, source=left, name="east"))
    p.exchange(parts[2], parts[3], to=right, source=left, name="north", blocking=True)
    p.copy("pack", parts[1], face)
    p.copy("move", parts[1], parts[4])
    after = ours.copy()
    after[west], after[south], after[inside] = theirs[east], theirs[north], theirs[east]
    return [(cube, after), (face, theirs[east].ravel())]


def in_fortran_order(p, comm):
    """Here it is rows that have gaps, and cells travel with the first axis fastest."""
    me, left, right = comm.rank, (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
    ours, theirs = (values(rank, 30).reshape((6, 5), order="F") for rank in (me, left))
    grid, packed = p.input("grid", ours), p.buffer("packed", 6)
    edge, ghost = grid.part("edge", np.s_[2:4, 1:4]), grid.part("ghost", np.s_[0:2, 1:4])
    p.wait(*p.exchange(edge, ghost, to=right, source=left))
    p.copy("pack", ghost, packed)
    after = ours.copy()
    after[0:2, 1:4] = theirs[2:4, 1:4]
    return [(grid, after), (packed, theirs[2:4, 1:4].ravel("F"))]


def roomy(p, comm):
    """Rank r sends 3r cells, into more room: in one run, in one of two, and in a view with gaps."""
    me, left, right = comm.rank, (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
    x = p.input("x", values(me, 3 * me))
    row, runs, grid = p.inputs(row=np.ones(20), runs=np.ones(20), grid=np.ones((8, 4)))
    p.exchange(x, row, to=right, source=left, name="row", blocking=True)
    p.wait(*p.exchange(x, runs, to=right, source={None: 2, left: 18}, name="runs"))
    p.wait(*p.exchange(x, grid.part("ghost", np.s_[:, 1:3]), to=right, source=left, name="grid"))
    sent, answers = values(left, 3 * left), (np.ones(20), np.ones(20), np.ones((8, 4)))
    for cells in (answers[0], answers[1][2:], answers[2][:, 1:3]):
        cells.flat[: len(sent)] = sent
    return list(zip((row, runs, grid), answers, strict=True))


def unusual_sums(p, comm):
    checks = []
    for code in "egG":
        total = p.buffer(f"{code} total", 2, code)
        p.wait(p.allreduce(p.input(code, np.full(2, comm.rank + 1, code)), total, name=code))
        checks.append((total, np.full(2, sum(range(comm.size + 1)), code)))
    return checks


CASES = [
    on_all_ranks,
    in_reversed_halves,
    with_a_rank_left_out,
    lopsided,
    open_chain,
    records,
    narrow_types,
    one_sided,
    blocking_collectives,
    blocking_messages,
    polled,
    gaps,
    in_fortran_order,
    roomy,
    unusual_sums,
]


def schedule_of(structure):
    """A random one. But syncs, blocking calls and polling are sure to be made only as written."""
    space = GeneratedSpace(structure, 3)
    if any(op.blocking or op.kind == "sync" for op in structure.ops):
        return arrange(space, {POLLING: "on"})
    return draw(space, random.Random(0))


def build(case, comm):
    """The program, and pairs of a buffer and what it must start with afterwards."""
    p = dse.Program(case.__name__)
    checks = case(p, comm)
    return p, [(buffer, np.asarray(answer)) for buffer, answer in checks if answer is not None]

"""A program for each way to move data, with its answer worked out in NumPy."""

import numpy as np

import dse
from dse.program.builder.posts import constant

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
        both = p.input(f"{name} both", whole[0])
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


CASES = [
    on_all_ranks,
    in_reversed_halves,
    with_a_rank_left_out,
    lopsided,
    open_chain,
    records,
    narrow_types,
    one_sided,
]


def build(case, comm):
    """The program, and pairs of a buffer and what it must start with afterwards."""
    p = dse.Program(case.__name__)
    checks = case(p, comm)
    return p, [(buffer, np.asarray(answer)) for buffer, answer in checks if answer is not None]

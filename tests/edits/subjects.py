"""Small programs whose loops go wrong if an edit is typed in wrongly."""

import random

import numpy as np

import dse


def carried(comm):
    """Each step reads what the one before wrote."""
    p = dse.Program("carried")
    x, (a, b) = p.input("x", np.arange(4.0)), p.buffers(a=4, b=4)
    p.kernel("left", np.negative, reads=x, writes=a)
    p.kernel("right", np.square, reads=x, writes=b, at="loop.cu:12")
    p.kernel("total", np.add, reads=(a, b), writes=x)
    return p


def two_halos(comm, blocking: bool = False):
    """On two ranks, both messages go to one peer."""
    up, down = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
    p = dse.Program("two_halos")
    top, bottom = p.inputs(top=np.full(4, comm.rank + 1.0), bottom=np.full(4, comm.rank - 7.0))
    above, below = p.buffers(above=4, below=4)
    for name, out, into, to, source in (
        ("up", top, below, up, down),
        ("down", bottom, above, down, up),
    ):
        requests = p.exchange(out, into, to=to, source=source, name=name, blocking=blocking)
        if not blocking:
            p.wait(*requests)
    p.kernel("mix", np.subtract, reads=(above, below), writes=top)
    return p


def _relax(new, old, norm, start, stop):
    np.subtract(old[start - 1 : stop - 1], old[start + 1 : stop + 1], out=new[start:stop])
    for row in range(start, stop):
        np.add(norm, new[row], out=norm)


def swept(comm):
    """A plain solver's step, whose sweep dse may cut."""
    up, down = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
    p = dse.Program("swept")
    old, new = p.inputs(old=np.random.default_rng(comm.rank).random((8, 2)), new=np.ones((8, 2)))
    norm, total, rows = p.input("norm", np.zeros(2)), p.buffer("total", 2), dse.Range(1, 7)
    grids = dse.writes(new, rows), dse.reads(old, rows.widened(1))
    p.kernel("sweep", _relax, args=(*grids, dse.atomic(norm), rows.start, rows.stop))
    p.synchronize()
    for name, out, into, to, source in (("up", 1, 7, up, down), ("down", 6, 0, down, up)):
        ends = (new.part(f"row {row}", np.s_[row : row + 1]) for row in (out, into))
        p.exchange(*ends, to=to, source=source, name=name, blocking=True)
    p.allreduce(norm, total, blocking=True)
    p.copy("swap", new, old)
    p.allow_polling()
    return p


def random_program(comm, seed: int = 0):
    """Kernels, copies, host ops, syncs and transfers, on a few buffers that every step changes."""
    rng, values = random.Random(seed), np.random.default_rng([seed, comm.rank])
    p = dse.Program("random")
    device = [p.input(f"d{n}", values.random(4)) for n in range(6)]
    host = [p.input(f"h{n}", values.random(4), host=True) for n in range(3)]
    functions = (np.add, np.subtract, np.hypot)
    peers = {"to": (comm.rank + 1) % comm.size, "source": (comm.rank - 1) % comm.size}
    p.kernel("first", np.add, reads=device[:2], writes=device[2])
    for n in range(rng.randint(4, 10)):
        kind = rng.choice(["kernel"] * 4 + ["copy", "host", "sync", "sum", "exchange", "exchange"])
        blocking = rng.random() < 0.5
        a, b, c = rng.sample(host if kind == "host" else device, 3)
        if kind in ("kernel", "host"):
            getattr(p, kind)(f"op{n}", rng.choice(functions), reads=(a, b), writes=c)
        elif kind == "copy":
            p.copy(f"op{n}", *rng.sample([a, rng.choice(host)], 2))
        elif kind == "sync":
            p.synchronize(at=f"step.cu:{n}")
        elif kind == "sum":
            request = p.allreduce(a, b, name=f"sum{n}", blocking=blocking)
            if not blocking:
                p.wait(request)
        else:
            requests = p.exchange(a, b, name=f"halo{n}", blocking=blocking, **peers)
            if not blocking:
                p.wait(*requests)
    if seed % 2 and "post" in dict(p.graph().nodes(data="kind")).values():
        p.allow_polling()
    return p

import numpy as np

import dse


def smooth(u, v):
    np.add(u[:-2], u[2:], out=v)  # NumPy hands CuPy arrays to CuPy.
    v *= 0.5


def rows(buffer, start, stop):
    return buffer.part(f"{start}:{stop}", slice(start, stop))


def heat(comm, n: int = 256, width: int = 4096) -> dse.Program:
    up, down = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
    p = dse.Program("heat")
    u = p.input("u", np.random.default_rng(comm.rank).random((n + 2, width)))
    v = p.buffer("v", u.shape)

    def update(name, start, stop):
        old, new = rows(u, start - 1, stop + 1), rows(v, start, stop)
        p.kernel(name, smooth, reads=old, writes=new, bytes=old.nbytes + 3 * new.nbytes)

    upward = p.exchange(rows(u, 1, 2), rows(u, n + 1, n + 2), to=up, source=down, name="up")
    downward = p.exchange(rows(u, n, n + 1), rows(u, 0, 1), to=down, source=up, name="down")
    update("middle", 2, n)
    p.wait(*upward, *downward)
    update("top", 1, 2)
    update("bottom", n, n + 1)

    posts = ["post_send_up", "post_recv_up", "post_send_down", "post_recv_down"]
    waits = [post.replace("post", "wait") for post in posts]
    p.baseline([*posts, ("middle", 0), *waits, ("top", 1), ("bottom", 1)])
    return p

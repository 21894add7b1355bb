"""A program that is slow, or breaks, in a job's first allocation, and is quick once requeued."""

import ctypes
import time

import numpy as np

import dse


def napping(comm, first_nap: float = 0.0, fault: str = "none"):
    rank, size = comm.Get_rank(), comm.Get_size()
    p = dse.Program("napping")
    x = p.input("x", np.arange(4.0))
    out, halo, a, b, c = p.buffers(out=4, halo=4, a=4, b=4, c=4)

    def copy(source, target):
        target[...] = source

    def nap(source, target):
        # Told by the journal, since a resume refuses a kernel whose own values have changed.
        requeued = _lines_so_far("part") > 1
        time.sleep(0.002 if requeued else max(0.002, first_nap))
        # One rank fails, in the middle of the search.
        if fault != "none" and not requeued and rank == size - 1 and _lines_so_far("trial") >= 3:
            ctypes.string_at(1) if fault == "segfault" else time.sleep(1000)
        target[...] = source

    p.kernel("pack", copy, reads=x, writes=out)
    send, receive = p.exchange(out, halo, to={(rank + 1) % size: 4}, source={(rank - 1) % size: 4})
    p.kernel("nap", nap, reads=x, writes=a)
    p.kernel("other", copy, reads=x, writes=b)
    p.wait(receive)
    p.kernel("unpack", copy, reads=halo, writes=c)
    p.wait(send)
    return p


def _lines_so_far(kind):
    with open("run/trials.jsonl") as journal:  # noqa: PTH123
        return journal.read().count(f'"kind":"{kind}"')

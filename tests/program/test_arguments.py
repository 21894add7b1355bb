"""A bad argument is refused at once, on the line that passed it."""

import numpy as np
import pytest

import dse
from tests.program.building import nothing

FOREIGN = dse.Program("other").buffer("foreign", 4)
COLUMN = (slice(None), slice(1))

# Each is given a program and a device buffer of four float64.
MISUSES = {
    "A name must be printable text, not 'a\\nb'": lambda p, x: p.host("a\nb", nothing),
    "A name must be printable text, not ''": lambda p, x: p.buffer("", 1),
    "The shape of 'v' must be whole numbers from 0, not -1": lambda p, x: p.buffer("v", -1),
    "whole numbers from 0, not (2, 1.5)": lambda p, x: p.buffer("v", (2, 1.5)),
    "'v' must hold numbers, not object": lambda p, x: p.input("v", {}),
    "k needs a function, Kernel or CudaSource": lambda p, x: p.kernel("k", "code"),
    "k needs one or more numbers, strings": lambda p, x: p.kernel("k", {}),
    "h needs a function": lambda p, x: p.host("h", dse.CudaSource("", "f")),
    "ndarray where a buffer belongs": lambda p, x: p.kernel("k", nothing, reads=np.ones(1)),
    "which belongs to another program": lambda p, x: p.kernel("k", nothing, reads=FOREIGN),
    "Put it in dse.reads": lambda p, x: p.kernel("k", nothing, args=(x,)),
    "The args of k must be a tuple": lambda p, x: p.kernel("k", nothing, args=3),
    "h runs on the host, but 'x' is in device": lambda p, x: p.host("h", nothing, reads=x),
    "but 'v' is in host memory": lambda p, x: p.kernel("k", nothing, reads=pinned(p, "v")),
    "The threads of k must be a whole number": lambda p, x: p.kernel("k", nothing, threads=-1),
    "block of k must be a whole number from 1": lambda p, x: p.kernel("k", nothing, block=0),
    "The flops of k must be a number from 0": lambda p, x: p.kernel("k", nothing, flops="many"),
    "The bytes of h must be a number from 0": lambda p, x: p.host("h", nothing, bytes=np.nan),
    "c needs equal sizes and types": lambda p, x: p.copy("c", x, p.buffer("v", 5)),
    "allreduce needs equal sizes and types": lambda p, x: p.allreduce(x, p.buffer("v", 4, int)),
    "c copies between two host buffers": lambda p, x: p.copy("c", pinned(p, "a"), pinned(p, "b")),
    "allreduce needs separate memory": lambda p, x: p.allreduce(x, x.part("all", slice(4))),
    "but not 'mean'": lambda p, x: p.allreduce(x, p.buffer("v", 4), op="mean"),
    "MPI has no sum of bool": lambda p, x: p.allreduce(*pair(p, bool)),
    "MPI has no max of complex128": lambda p, x: p.allreduce(*pair(p, complex), op="max"),
    "send takes one buffer": lambda p, x: p.send([x], 0),
    "send takes a rank, None or {rank: count}": lambda p, x: p.send(x, [0, 1]),
    "must add up to the 4 elements of 'x'": lambda p, x: p.receive(x, {0: 1, 1: 2}),
    "cannot tell which cells 'x[edge]' means": lambda p, x: p.send(x.part("edge"), 0),
    "'v[c]', which has gaps": lambda p, x: p.bcast(p.buffer("v", (3, 3)).part("c", COLUMN)),
    "'v[c]' has gaps, so give each peer a part()": lambda p, x: p.send(
        p.buffer("v", (3, 3)).part("c", COLUMN), {0: 1, 1: 2}
    ),
    "c needs like shapes": lambda p, x: p.copy(
        "c",
        p.buffer("v", (6, 3)).part("column", COLUMN),
        p.buffer("w", (3, 3)).part("two", np.s_[:, :2]),
    ),
    "The root must be a whole number from 0": lambda p, x: p.broadcast(x, root=-1),
    "arguments, not [<request of post_send>].": lambda p, x: p.wait([p.send(x, 0)]),
    "'x[a]' is already a part": lambda p, x: x.part("a").part("b"),
    "takes at most one plain slice": lambda p, x: x.part("even", slice(0, 4, 2)),
    "for each of its 1 axes": lambda p, x: x.part("column", COLUMN),
    "The values of n must differ": lambda p, x: p.categorical("n", [1, 1]),
    "The default of n, 3, is not one of [1, 2]": lambda p, x: p.categorical("n", [1, 2], default=3),
    "n needs one or more numbers, strings": lambda p, x: p.categorical("n", [None]),
    "n needs low <= default <= high": lambda p, x: p.integer("n", 4, 1),
    "above 0 if log": lambda p, x: p.real("n", 0, 1, log=True),
    "n needs whole numbers": lambda p, x: p.integer("n", 0.5, 4),
    "n was already declared in another way": lambda p, x: [p.integer("n", 1, i) for i in (2, 3)],
    "order takes the names of two or more ops": lambda p, x: p.order(["a", "b"]),
    "A stream must be a whole number from 0": lambda p, x: p.pin("k", stream=-1),
    "A baseline lists names": lambda p, x: p.baseline([3]),
    "The stream of k must be a whole number": lambda p, x: p.baseline([("k", "fast")]),
    "The program already has a baseline": lambda p, x: [p.baseline(["k"]), p.baseline(["k"])],
    "has shape (4,), but its reference has (3,)": lambda p, x: p.expect(x, np.ones(3)),
    "The reference of 'x' must hold numbers": lambda p, x: p.expect(x, nothing),
    "rtol must be a number from 0, not -1": lambda p, x: p.expect(x, rtol=-1),
    "expect takes one buffer": lambda p, x: p.expect([x]),
}


def pinned(p, name):
    return p.buffer(name, 4, host=True)


def pair(p, dtype):
    return p.buffer("a", 1, dtype), p.buffer("b", 1, dtype)


@pytest.mark.parametrize("message", MISUSES)
def test_misuse(p, x, message):
    misuse = MISUSES[message]
    with pytest.raises(dse.ProgramError) as caught:
        misuse(p, x)
    assert str(caught.value).startswith(f"test_arguments.py:{misuse.__code__.co_firstlineno}: ")
    assert message in str(caught.value)


@pytest.mark.parametrize(
    "index", [slice(1, 3), (slice(1, 2), slice(1, 3)), (slice(0), slice(1)), (slice(1), slice(1))]
)
def test_a_view_without_gaps_can_be_copied(p, index):
    part = p.buffer("v", (3, 4, 5)).part("run", index)
    assert np.empty((3, 4, 5))[index].flags.c_contiguous
    p.copy("c", part, p.buffer("w", part.size))


def test_the_other_byte_order_becomes_the_machines_own(p):
    swapped = np.dtype(float).newbyteorder()
    given = p.input("given", np.arange(3).astype(swapped))
    assert given.initial.tobytes() == np.arange(3.0).tobytes()
    assert given.dtype == p.buffer("made", 3, swapped).dtype == float

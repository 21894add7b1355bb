"""Random programs with one op broken at random. DSE_CASES=10000 runs that many."""

import os
import random
from collections import Counter

import numpy as np
import pytest

import dse
from dse.space.encoding import arrange
from tests.measure.benches import open_bench, verdict

pytestmark = pytest.mark.mpi
CASES = int(os.environ.get("DSE_CASES", 40))
DTYPES = (np.float64, np.float32, np.complex128, np.int64, np.int8, np.bool_)
MODES = ("writes", "writes", "updates", "accumulates")
TERMS = 12  # Each cell of a result is a sum of this many of an input.


def values(rng, shape, dtype):
    if np.dtype(dtype).kind in "ib":
        top = {np.int64: 2**58, np.int8: 10, np.bool_: 2}[dtype]
        return rng.integers(0, top, shape).astype(dtype)
    cells = rng.uniform(1, 2, shape) * 10.0 ** rng.integers(-12, 12)
    cells[rng.random(shape[:2]) < rng.choice([0, 0.05, 0.5, 0.95])] *= 1e15
    return (cells * (1 + 0.5j if dtype is np.complex128 else 1)).astype(dtype)


def add_up(order, mode):
    def kernel(terms, *rest):
        *earlier, out = rest
        if mode == "writes":
            out[...] = 0
        for term in order:
            out += terms[..., term]
        for each in earlier:
            out += each

    return kernel


def broken(fault, kernel, cell):
    def skipped(*arrays):
        before = arrays[-1][cell]
        kernel(*arrays)
        arrays[-1][cell] = before

    def off(*arrays):
        kernel(*arrays)
        out = arrays[-1]
        if out.dtype.kind in "fc":
            out[cell] *= 1 + 50 * np.finfo(out.dtype).eps ** 0.5
        else:
            out[cell] ^= True

    def spoilt(*arrays):
        kernel(*arrays)
        arrays[-2][cell[0]].view(np.uint8).reshape(-1)[0] ^= 1

    def shuffled(*arrays):
        kernel(*arrays)
        arrays[0][...] = np.roll(arrays[0], 1, axis=2)

    return {"skipped": skipped, "off": off, "spoilt": spoilt, "shuffled": shuffled}[fault]


def random_program(seed):
    """The program, the op that has rivals, and the broken rival's fault."""
    rng, pick = np.random.default_rng(seed), random.Random(seed)
    dtype, rows, width = pick.choice(DTYPES), pick.randint(3, 30), pick.randint(1, 9)
    p, count = dse.Program("random"), pick.randint(1, 4)
    victim, fault = pick.randrange(count), pick.choice(["skipped", "off", "spoilt", "shuffled"])
    outputs = []
    for number in range(count):
        height = pick.randint(1, rows - 1)
        terms = values(rng, (height, width, TERMS), dtype)
        if dtype is np.bool_:
            terms &= rng.random(terms.shape) < 0.1
        if number != victim and terms.dtype.kind in "fc" and pick.random() < 0.5:
            terms[..., -1] = -terms[..., :-1].sum(axis=-1)  # The sums cancel to noise.
        terms[0, 0, :2] = (0, 1) if terms.dtype.kind in "ib" else terms[0, 0, :2]
        start = pick.randint(0, rows - height)
        # A truth value may be true already, so that skipping its update would be no fault.
        mode = "writes" if dtype is np.bool_ else pick.choice(MODES)
        if mode == "writes":
            out = p.buffer(f"y{number}", (rows, width), dtype)
        else:
            first = np.zeros((rows, width), dtype)
            first[start : start + height] = terms[..., 2] * pick.choice([0, 1])
            out = p.input(f"y{number}", first)
        part = out.part("own", slice(start, start + height))
        reads = [p.input(f"x{number}", terms)]
        # Some of an earlier result is read, which must not hide the rest. Its cells stay visible,
        # since a fault that the sum after it swamps would be no fault in the answer.
        if outputs and pick.random() < 0.6:
            earlier, first, length = pick.choice(outputs)
            if length > 1:
                reads.append(earlier.part("row", slice(first, first + 1)))
        orders = range(TERMS), pick.sample(range(TERMS), TERMS)
        written, reordered = (add_up(each, mode) for each in orders)
        rivals = {"written": written, "reordered": reordered}
        if number == victim:
            reads = reads if fault == "spoilt" else reads[:1]
            cell = pick.randrange(min(each.shape[0] for each in reads)), pick.randrange(width)
            rivals["broken"] = broken(fault, pick.choice([written, reordered]), cell)
        p.kernel(f"op{number}", rivals, reads=reads, **{mode: part})
        outputs.append((out, start, height))
    if pick.random() < 0.3:
        for out, start, height in outputs:
            p.expect(out.part("own", slice(start, start + height)))
    return p, count, f"op{victim}", fault


@pytest.mark.timeout(600 + CASES)
def test_the_broken_op_is_never_ok_and_the_whole_program_never_wrong():
    faults, missed, accused = Counter(), [], []
    for seed in range(CASES):
        program, count, victim, fault = random_program(seed)
        faults[fault] += 1
        honest = {f"op{number}": "reordered" for number in range(count)}
        with open_bench(("python", "native")[seed % 2], program) as (bench, space):
            if not verdict(bench, arrange(space, {victim: "broken"})):
                missed.append((seed, fault))
            # After the broken one, so that what it spoilt would show here.
            for decisions in (honest, {}):
                if problem := verdict(bench, arrange(space, decisions)):
                    accused.append((seed, problem))
    print(f"{CASES:,} cases {dict(faults)}: {len(missed)} missed, {len(accused)} falsely wrong")
    assert (missed, accused) == ([], [])

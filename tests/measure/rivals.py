"""Small programs with a rival kernel, and what the checks say of them."""

import numpy as np

import dse
from dse.space.encoding import arrange
from tests.measure.benches import open_bench, verdict


def double(x, y):
    np.multiply(x, 2, out=y)


def first_row(x, y):
    np.multiply(x[0], 2, out=y[0])


def verdicts(program, name, *values, executor="python"):
    with open_bench(executor, program) as (bench, space):
        return [verdict(bench, arrange(space, {name: value})) for value in values]


def rivals(x, whole, rival, shape=None, dtype=None, **expected):
    p = dse.Program("rivals")
    y = p.buffer("y", x.shape if shape is None else shape, dtype or x.dtype)
    p.kernel("op", {"whole": whole, "rival": rival}, reads=p.input("x", x), writes=y)
    if expected:
        p.expect(y, **expected)
    return p


def verdict_on_rival(*arguments, **options):
    rival, whole = verdicts(rivals(*arguments, **options), "op", "rival", "whole")
    assert whole == ""
    return rival

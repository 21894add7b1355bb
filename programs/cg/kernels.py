"""The vector kernels of CG. `scalars` holds alpha, beta and gamma. None allocates while it runs."""

from typing import Any

from dse.programs.compiled import kernel


@kernel
def clear_dots(dots: Any) -> None:
    dots[0] = dots[1] = 0


@kernel
def add_dots(r: Any, w: Any, dots: Any, count: int) -> None:
    rr = wr = 0.0
    for i in range(count):
        rr += r[i] * r[i]
        wr += w[i] * r[i]
    dots[0] += rr
    dots[1] += wr


@kernel
def next_scalars(dots: Any, scalars: Any) -> None:
    gamma, delta = dots[0], dots[1]
    beta = gamma / scalars[2]
    scalars[0] = gamma / (delta - beta * gamma / scalars[0])
    scalars[1] = beta
    scalars[2] = gamma


@kernel
def turn(scalars: Any, x: Any, y: Any, count: int) -> None:
    beta = scalars[1]
    for i in range(count):
        y[i] = x[i] + beta * y[i]


@kernel
def advance(scalars: Any, x: Any, y: Any, count: int, sign: float) -> None:
    step = sign * scalars[0]
    for i in range(count):
        y[i] += step * x[i]

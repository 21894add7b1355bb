"""The vector kernels of CG. `scalars` holds alpha, beta and gamma. None allocates while it runs."""

from pathlib import Path
from typing import Any

import dse
from dse.programs.compiled import compiled

SOURCE = Path(__file__).with_name("kernels.cu").read_text()


@compiled
def _clear_dots(dots: Any) -> None:
    dots[0] = dots[1] = 0


@compiled
def _add_dots(r: Any, w: Any, dots: Any, count: int) -> None:
    rr = wr = 0.0
    for i in range(count):
        rr += r[i] * r[i]
        wr += w[i] * r[i]
    dots[0] += rr
    dots[1] += wr


@compiled
def _next_scalars(dots: Any, scalars: Any) -> None:
    gamma, delta = dots[0], dots[1]
    beta = gamma / scalars[2]
    scalars[0] = gamma / (delta - beta * gamma / scalars[0])
    scalars[1] = beta
    scalars[2] = gamma


@compiled
def _turn(scalars: Any, x: Any, y: Any, count: int) -> None:
    beta = scalars[1]
    for i in range(count):
        y[i] = x[i] + beta * y[i]


@compiled
def _advance(scalars: Any, x: Any, y: Any, count: int, sign: float) -> None:
    step = sign * scalars[0]
    for i in range(count):
        y[i] += step * x[i]


CLEAR_DOTS = dse.Kernel(_clear_dots, dse.CudaSource(SOURCE, "clear_dots"))
ADD_DOTS = dse.Kernel(_add_dots, dse.CudaSource(SOURCE, "add_dots"))
NEXT_SCALARS = dse.Kernel(_next_scalars, dse.CudaSource(SOURCE, "next_scalars"))
TURN = dse.Kernel(_turn, dse.CudaSource(SOURCE, "turn"))
ADVANCE = dse.Kernel(_advance, dse.CudaSource(SOURCE, "advance"))

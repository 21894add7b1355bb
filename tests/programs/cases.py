"""What the jobs run. Sizes are tiny, since ranks that outnumber the cores take turns slowly."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

import numpy as np
from scipy import io, sparse

import dse
from dse.programs.cg import State, cg, iterate
from dse.programs.halo import halo
from dse.programs.jacobi import jacobi
from dse.programs.lookup import lookup
from dse.programs.pipeline import pipeline
from dse.programs.spmv import partition, spmv
from dse.programs.train import train
from dse.programs.transpose import transpose

CG_STEPS = 6
FILE_BYTES = 41_003  # Several windows, and a ragged last word.


@dataclass
class Case:
    """A Path among the settings is one of the files of `write_inputs`."""

    program: Callable
    settings: dict = field(default_factory=dict)
    keep: tuple = ()  # The buffers to hand back, after `iterations` of the last schedule.
    staging: str = "none"
    random_schedules: int = 2
    decisions: tuple = ()
    iterations: int = 1
    breakable: str = ""


def scattered(rows, columns):
    rng = np.random.default_rng(0)
    return rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < 0.4)


MATRICES = {
    "square": scattered(13, 13),
    "wide": scattered(5, 17),
    "tall": scattered(17, 2),
    "one row": np.arange(1.0, 10.0)[None],
    "diagonal": np.diag(np.arange(1.0, 9.0)),
    "empty": np.zeros((6, 6)),
    "definite": scattered(15, 15) @ scattered(15, 15).T + np.eye(15),
}


def write_inputs(folder):
    for name, matrix in MATRICES.items():
        io.mmwrite(folder / f"{name}.mtx", sparse.coo_array(matrix), precision=17)
    # Far more of the last words pass a filter than of the first.
    words = np.random.default_rng(0).integers(-(2**63), 2**63, FILE_BYTES // 8 + 1)
    words[-1000:] //= 2
    (folder / "data.bin").write_bytes(words.tobytes()[:FILE_BYTES])


def solve(comm, matrix):
    """CG on A x = 1, from x = 0."""
    rows = dse.read_matrix_rows(matrix, comm).rows
    zero, start = np.zeros(rows.shape[0]), np.array([1, 0, np.inf])
    p = dse.Program("solve")
    directions = {name: zero.copy() for name in "psz"}
    inputs = p.inputs(x=zero, r=zero + 1, w=rows.sum(axis=1), **directions, scalars=start)
    iterate(p, partition(comm, rows), State(*inputs))
    return p


def collectives(comm):
    """Every reduction, and a broadcast from the last rank, all on device buffers."""
    p = dse.Program("collectives")
    mine = p.input("mine", np.array([comm.rank + 1, -comm.rank]))
    everyone = np.array([[rank + 1, -rank] for rank in range(comm.size)])
    for op in ("sum", "prod", "min", "max"):
        total = p.buffer(op, 2, int)
        p.wait(p.allreduce(mine, total, op=op, name=op))
        p.expect(total, getattr(everyone, op)(axis=0))
    p.wait(p.broadcast(mine, root=comm.size - 1))
    p.expect(mine, everyone[-1])
    return p


def spmv_of(matrix, **options):
    return Case(spmv, {"matrix": Path(f"{matrix}.mtx")}, ("x", "y"), **options)


PIPELINE_WAYS = tuple(
    {
        "the number of buffers": buffers,
        "the place of the transform": place,
        "broadcast": "ring" if place == "host" else "MPI",
        "chunk size in KiB": buffers,
    }
    for buffers, place in product((1, 2), ("host", "device"))
)

SIFTINGS = (
    {"compaction": "after the copy", "the host's share": 0.25},
    {"compaction": "before the copy", "the host's share": 0.5},
    {"the place of the transform": "host", "the host's share": 0.25},
)
NETWORK = {"layers": 5, "width": 6, "batch": 3}
TABLE = {"rows": 64, "width": 3, "batch": 40, "lifetime": 3}


def ending_with(program, settings, decisions, keep, **options):
    """A case whose buffers are those that these decisions leave."""
    return Case(program, settings, keep, random_schedules=0, decisions=(decisions,), **options)


CASES = {
    **{f"spmv {name}": spmv_of(name, random_schedules=1) for name in MATRICES},
    "spmv wide, staged": spmv_of("wide", staging="all"),
    "spmv one row, staged": spmv_of("one row", staging="all"),
    "spmv band": Case(spmv, {"rows": 50, "seed": 3}, ("x", "y"), breakable="y_local"),
    "spmv tuned": Case(spmv, {"rows": 50, "tune": True}, random_schedules=4),
    "spmv tuned, staged": Case(spmv, {"rows": 3, "tune": True}, staging="all"),
    "halo 6": Case(halo, {"size": 4}, ("grid", "next"), breakable="pack_east"),
    "halo 26": Case(halo, {"neighbours": 26, "size": 3}, ("grid", "next"), random_schedules=1),
    "halo of one cell, staged": Case(halo, {"size": 1}, staging="all", random_schedules=1),
    "cg": Case(cg, {"rows": 40}, breakable="add_dots"),
    "cg of two rows, staged": Case(cg, {"rows": 2, "tune": True}, staging="all"),
    "cg of a file": Case(cg, {"matrix": Path("square.mtx")}, staging="collectives"),
    "cg solve": Case(solve, {"matrix": Path("definite.mtx")}, ("x",), iterations=CG_STEPS),
    "pipeline": Case(
        pipeline, {"window_kib": 4, "max_chunks": 4}, decisions=PIPELINE_WAYS, breakable="reduce_0"
    ),
    "pipeline pass": Case(
        pipeline, {"file": Path("data.bin"), "window_kib": 8}, ("total",), iterations=6
    ),
    "pipeline, filtered": Case(
        pipeline,
        {"window_kib": 4, "max_chunks": 2, "keep": 0.3, "host_share": True},
        decisions=SIFTINGS,
    ),
    "pipeline pass, filtered": ending_with(
        pipeline,
        {"file": Path("data.bin"), "window_kib": 8, "max_chunks": 2, "keep": 0.5},
        {"compaction": "before the copy"},
        ("total",),
        iterations=6,
    ),
    "jacobi": Case(jacobi, {"size": 4}, breakable="add_rows@0"),
    "jacobi, staged": Case(jacobi, {"size": 3}, staging="all", random_schedules=1),
    "jacobi solve": ending_with(
        jacobi, {"size": 3}, {"unroll": 2}, ("even", "residuals"), iterations=3
    ),
    "transpose": Case(transpose, {"size": 8, "fields": 4}, ("x", "y"), breakable="fft_rows_0"),
    "transpose with idle ranks, staged": Case(transpose, {"size": 2, "fields": 3}, staging="all"),
    "train": Case(train, NETWORK, ("x", "y", "weights", "gradients"), breakable="update_0"),
    "train with noise, staged": Case(train, NETWORK | {"noise": 0.5}, staging="all"),
    "train on noise": Case(
        train, {"layers": 1, "width": 64, "batch": 1, "noise": 1000.0}, ("gradients", "weights")
    ),
    "lookup": Case(lookup, TABLE, ("table", "out"), breakable="misses"),
    "lookup of one row, staged": Case(lookup, TABLE | {"batch": 1}, staging="all"),
    "collectives": Case(collectives),
    "collectives, staged": Case(collectives, staging="collectives"),
}

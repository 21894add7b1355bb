"""The ops, spaces and settings of the bundled programs, built without MPI."""

import ast
import gc
import os
import tempfile
import tracemalloc
from collections import Counter
from contextlib import closing
from itertools import product
from pathlib import Path

import networkx as nx
import pytest

import dse
from dse.execute.backends.choose import choose_executor
from dse.execute.backends.cpu import CpuBackend
from dse.execute.binding import Binder
from dse.exploration.baselines import baselines
from dse.measure.sim import SimBench
from dse.model.timeline.platform import Platform
from dse.program.buffers import whole
from dse.programs.cg import cg
from dse.programs.halo import halo
from dse.programs.jacobi import jacobi
from dse.programs.lookup import lookup
from dse.programs.pipeline import pipeline
from dse.programs.pipeline.sharing import MAX_RING
from dse.programs.spmv import spmv
from dse.programs.train import train
from dse.programs.transpose import transpose
from dse.space.generated import GeneratedSpace
from dse.space.instructions import Instruction
from dse.space.size import size_of
from tests.jobs import ROOT
from tests.plans import plan_without_mpi, structure_of
from tests.programs.cases import write_inputs


def bind(binder, statement, made):
    return binder.bind_op(Instruction("launch", 0, statement.op), statement, made)


TINY = [
    (spmv, {"rows": 20}),
    (halo, {"size": 2}),
    (cg, {"rows": 20}),
    (pipeline, {"window_kib": 8}),
    (pipeline, {"window_kib": 8, "max_chunks": 2, "keep": 0.5, "host_share": True}),
    (jacobi, {"size": 3}),
    (transpose, {"size": 4, "fields": 2}),
    (train, {"width": 2, "batch": 2, "noise": 1.0}),
    (lookup, {"rows": 16, "batch": 9}),
]


def decisions(structure):
    return {decision.name: decision.values for decision in structure.decisions}


@pytest.mark.parametrize("ranks", [1, 4])
def test_spmv_has_the_papers_space(ranks):
    structure = structure_of(spmv, ranks, {"rows": 20})
    assert set(structure.op_names) == {
        *("pack", "post_send", "post_recv", "wait_send", "wait_recv"),
        *("y_local", "y_remote", "y_sum"),
    }
    assert len(list(nx.all_topological_sorts(structure.graph()))) == 81
    assert size_of(GeneratedSpace(structure, 2)).exact == 1856


def test_tuned_spmv_offers_kernels_and_a_block_size():
    assert decisions(structure_of(spmv, 2, {"rows": 20, "tune": True})) == {
        "block size": (32, 64, 128, 256, 512, 1024),
        "y_local": ("thread", "warp", "cuSPARSE"),
        "y_remote": ("thread", "warp", "cuSPARSE"),
    }


@pytest.mark.parametrize("neighbours", [6, 26])
def test_halo_has_six_ops_for_each_neighbour_and_an_interior_that_waits_for_none(neighbours):
    structure = structure_of(halo, 3, {"neighbours": neighbours, "size": 2})
    groups = ("pack", "post_send", "post_recv", "wait_send", "wait_recv", "unpack")
    sizes = Counter(op.group for op in structure.ops)
    assert sizes == {**dict.fromkeys(groups, neighbours), None: 2}
    graph = structure.graph()
    assert graph.degree("interior") == 0
    assert set(graph.predecessors("boundary")) == {
        op.name for op in structure.ops if op.group == "unpack"
    }


def test_cg_overlaps_its_allreduce_with_spmv_and_restores_its_state():
    plan, _ = plan_without_mpi(cg, 2, {"rows": 20})
    product_ops = {name for name in plan.structure.op_names if name.startswith("spmv.")}
    assert product_ops == {f"spmv.{name}" for name in structure_of(spmv, 2, {"rows": 20}).op_names}
    graph = plan.structure.graph()
    assert not product_ops & nx.ancestors(graph, "wait_allreduce")
    assert not product_ops & nx.descendants(graph, "post_allreduce")
    assert {buffer.name for buffer in plan.carried(())} == {*"xrwpsz", "scalars"}


def test_pipeline_leaves_four_choices_to_the_search():
    assert decisions(structure_of(pipeline, 2, {"window_kib": 64})) == {
        "broadcast": ("MPI", "ring"),
        "chunk size in KiB": (8, 16, 32),
        "the place of the transform": ("device", "host"),
        "the number of buffers": (1, 2),
    }


def test_compacting_before_the_copy_and_a_share_on_the_host_each_copy_less():
    structure = structure_of(pipeline, 1, {"window_kib": 64, "keep": 0.25, "host_share": True})

    def copied(when, share):
        made = structure.complete({"compaction": when, "the host's share": share})
        return sum(op.bytes for op in structure.active_ops(made) if op.group == "copy_in") / 2**16

    assert (copied("after the copy", 0), copied("after the copy", 0.25)) == (1, 0.75)
    assert 0.25 < copied("before the copy", 0) < 0.3


def test_jacobi_lets_the_next_interior_overlap_this_exchange_and_residual():
    structure = structure_of(jacobi, 3, {"size": 5})
    graph = structure.graph(structure.complete({"unroll": 2, "the sweep": "split"}))
    assert nx.ancestors(graph, "interior@1") == {"interior@0", "top@0", "bottom@0"}
    assert "wait_recv_down@0" in nx.ancestors(graph, "top@1")


@pytest.mark.parametrize(("mib", "swapped"), [(None, 3), (2.26, 4), (2.7, 1), (float("inf"), 0)])
def test_train_swaps_as_few_activations_as_fit_the_limit(mib, swapped):
    plan, _ = plan_without_mpi(train, 2, {"memory_mib": mib})
    used = {whole(buffer) for each in plan.statements for buffer in each.reads + each.writes}
    assert sum(buffer.nbytes for buffer in used if not buffer.host) <= (mib or 2.4) * 2**20
    assert sum(op.kind == "copy" for op in plan.structure.ops) == 2 * swapped


def test_the_noise_is_one_more_op_that_may_follow_any_gradient():
    quiet, noisy = (structure_of(train, 2, {"width": 2, "noise": noise}) for noise in (0, 0.1))
    assert set(noisy.op_names) - set(quiet.op_names) == {"noise"}
    graph = noisy.graph()
    assert nx.ancestors(graph, "noise") == {"begin"}
    assert not {f"gradient_{n}" for n in range(1, 7)} & nx.descendants(graph, "noise")


def test_the_lookups_best_cache_is_neither_the_smallest_nor_the_largest():
    structure = structure_of(lookup, 2, {"rows": 4096, "width": 1, "batch": 512})
    sizes = sorted(decisions(structure)["the rows in the cache"])
    fetched = [
        op.bytes
        for size in sizes
        for op in structure.active_ops({"the rows in the cache": size, "the transfer": "one-sided"})
        if op.name == "post_get"
    ]
    assert min(fetched) < min(fetched[0], fetched[-1])


@pytest.mark.parametrize("program", [jacobi, transpose, train, lookup])
def test_the_experts_schedule_beats_the_serial_order_on_sim(program):
    plan, _ = plan_without_mpi(program, 2, {})
    bench, space = SimBench(plan.structure, Platform(), 0), GeneratedSpace(plan.structure, 2)
    written, *experts = (bench.seconds(each.schedule) for each in baselines(plan, space, 12))
    assert min(experts) < written


@pytest.mark.parametrize("buffers", [1, 2])
def test_a_second_buffer_lets_the_next_read_begin(buffers):
    structure = structure_of(pipeline, 1, {"window_kib": 8})
    graph = structure.graph(structure.complete({"the number of buffers": buffers}))
    assert nx.has_path(graph, "copy_in_0", "read_1") == (buffers == 1)


@pytest.mark.slow
def test_a_long_ring_is_not_offered():
    structure = structure_of(pipeline, MAX_RING + 1, {"window_kib": 2, "max_chunks": 2})
    assert decisions(structure)["broadcast"] == ("MPI",)


def test_a_huge_file_takes_no_more_ops_or_memory(tmp_path):
    huge = tmp_path / "huge.bin"
    huge.touch()
    os.truncate(huge, 2**33)  # A hole, which takes no room on disk.

    def built(settings):
        tracemalloc.start()
        try:
            plan, _ = plan_without_mpi(pipeline, 1, settings)
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        return plan.structure, peak + sum(each.buffer.nbytes for each in plan.draft.buffers)

    (usual, usual_bytes), (structure, used) = built({}), built({"file": huge})
    assert structure == usual
    assert used < 1.05 * usual_bytes


def test_the_pipelines_fingerprint_follows_the_files_contents(tmp_path):
    def digests(contents):
        (tmp_path / "data.bin").write_bytes(contents)
        return plan_without_mpi(pipeline, 2, {"file": tmp_path / "data.bin"})[1]

    assert digests(b"words") == digests(b"words") != digests(b"Words")


@pytest.mark.skipif(not hasattr(os, "posix_fadvise"), reason="the page cache takes no advice")
@pytest.mark.parametrize(("cold", "starts"), [(False, []), (True, [0, 16384])])
def test_a_cold_pass_drops_the_windows_that_this_rank_has_finished(monkeypatch, cold, starts):
    advice = []
    monkeypatch.setattr(os, "posix_fadvise", lambda _, *given: advice.append(given))
    plan, _ = plan_without_mpi(pipeline, 2, {"window_kib": 8, "cold": cold})
    made = plan.structure.complete()
    with closing(CpuBackend(choose_executor("native"))) as backend:
        binder = Binder(plan, backend, None)
        add_up = bind(binder, plan.active(tuple(made.items()))["add_up"], made)
        binder.memory.restore()
        add_up()
        add_up()
    assert advice == [(start, 8192, os.POSIX_FADV_DONTNEED) for start in starts]


@pytest.mark.skipif(not Path("/dev/fd").is_dir(), reason="open files cannot be listed")
def test_the_generated_file_leaves_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    gc.collect()
    open_before = len(list(Path("/dev/fd").iterdir()))
    structure_of(pipeline, 3, {"window_kib": 8})
    gc.collect()
    assert not list(tmp_path.iterdir())
    assert len(list(Path("/dev/fd").iterdir())) <= open_before


@pytest.mark.parametrize(("program", "settings"), TINY)
def test_building_again_gives_the_same_fingerprint_and_every_op_a_cost(program, settings):
    (plan, digests), (again, digests_again) = (
        plan_without_mpi(program, 3, settings) for _ in range(2)
    )
    assert (plan.structure, digests) == (again.structure, digests_again)
    assert all(op.bytes is not None for op in plan.structure.ops)
    assert all(op.flops is not None for op in plan.structure.ops if op.kind in ("kernel", "host"))


@pytest.mark.parametrize(
    ("program", "settings"),
    [
        (spmv, {"rows": 300_000, "per_row": 2}),
        (halo, {"size": 48}),
        (cg, {"rows": 200_000, "per_row": 1}),
        (pipeline, {}),
        (jacobi, {"size": 256}),
        (transpose, {"size": 128, "fields": 4}),
        (train, {"layers": 3, "width": 200, "batch": 200, "noise": 1.0}),
    ],
)
def test_cpu_kernels_allocate_no_arrays(program, settings):
    plan, _ = plan_without_mpi(program, 2, settings)
    made = plan.structure.complete()
    with closing(CpuBackend(choose_executor("native"))) as backend:
        binder = Binder(plan, backend, None)
        work = [each for each in plan.active(tuple(made.items())).values() if not each.op.transfer]
        calls = [bind(binder, statement, made) for statement in work]
        binder.memory.poison()
        tracemalloc.start()
        try:
            for call in calls:
                call()
                backend.drain()
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    # NumPy keeps 64 KiB for each operand that it must cast or gather. The arrays are far larger.
    assert peak < 250_000


@pytest.mark.parametrize(
    ("program", "settings", "message"),
    [
        (spmv, {"rows": 0}, "rows must be at least 1, not 0."),
        (spmv, {"half_width": -1}, "half_width must be at least 0, not -1."),
        (spmv, {"rows": 10**12}, "1,000,000,000,000 rows of 10 need more ranks."),
        (halo, {"neighbours": 8}, "neighbours must be 6 or 26, not 8."),
        (halo, {"size": 0}, "size must be from 1 to 1024, not 0."),
        (cg, {"seed": -1}, "seed must be at least 0, not -1."),
        (cg, {"matrix": Path("wide.mtx")}, "but wide.mtx is 5 by 17."),
        (pipeline, {"max_chunks": 3}, "max_chunks must be one of (2, 4, 8, 16, 32, 64), not 3."),
        (pipeline, {"window_kib": 0}, "window_kib must be from 1 to"),
        (pipeline, {"file": Path("absent.bin")}, "cannot read absent.bin: it does not exist."),
        (pipeline, {"file": Path("empty.bin")}, "cannot read empty.bin: it is empty."),
        (pipeline, {"file": Path()}, "it is not a regular file."),
        (pipeline, {"keep": 25}, "keep must be from 0 to 1, not 25."),
        (jacobi, {"size": 2}, "size must be from 3 to 32768, not 2."),
        (transpose, {"size": 100}, "size must be a power of two, not 100."),
        (train, {"memory_mib": 1}, "memory_mib must be at least 2.26 for this network, not 1."),
        (train, {"noise": float("nan")}, "noise must be from 0 to 1000, not nan."),
        (lookup, {"lifetime": 0}, "lifetime must be from 1 to"),
    ],
)
def test_a_bad_setting(program, settings, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_inputs(tmp_path)
    Path("empty.bin").touch()
    with pytest.raises(dse.InputError) as caught:
        structure_of(program, 2, settings)
    assert message in str(caught.value)


def test_programs_use_only_the_public_api():
    files = list((ROOT / "programs").rglob("*.py"))
    used = set()
    for node in (node for file in files for node in ast.walk(ast.parse(file.read_text()))):
        if isinstance(node, ast.ImportFrom):
            used.update(map(".".join, product([node.module], (each.name for each in node.names))))
        elif isinstance(node, ast.Import):
            used.update(each.name for each in node.names)
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            used.add(ast.unparse(node))
    names = {name.split(".")[1] for name in used if name.startswith("dse.")}
    assert {"Program"} <= names <= {*dse.__all__, "programs"}

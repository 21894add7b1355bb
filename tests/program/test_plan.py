"""Alternatives, parameters, sub-programs, pins and groups; what is checked and restored."""

import numpy as np
import pytest

import dse
from dse.program.planning.plan import finish
from dse.space.base import all_schedules
from dse.space.generated import GeneratedSpace
from dse.space.size import size_of
from tests.program.building import names, nothing, reasons


def test_the_first_alternative_is_as_written_and_nested_ones_are_asked_only_if_reached(p, y):
    for place in p.alternatives("place", ["device", "host"]):
        if place == "host":
            p.host("fill", nothing)
        else:
            for pieces in p.alternatives("pieces", [2, 1]):
                for piece in range(pieces):
                    p.kernel(f"fill_{piece}", nothing, writes=y.part(str(piece)))
    p.host("end", nothing)
    structure = finish(p).structure
    assert structure.complete() == {"place": "device", "pieces": 2}
    assert names(structure.active_ops(structure.complete())) == ["fill_0", "fill_1", "end"]
    assert structure.complete({"place": "host"}) == {"place": "host"}
    assert names(structure.active_ops({"place": "host"})) == ["fill", "end"]


def test_rival_kernels_are_a_choice_and_only_cuda_c_takes_the_block_size(p, y):
    rivals = {"own": dse.CudaSource("", "fill"), "library": nothing}
    p.kernel("fill", rivals, writes=y, block=p.integer("block", 32, 128, default=64, log=True))
    structure = finish(p).structure
    assert structure.complete() == {"fill": "own", "block": 64}
    assert structure.complete({"fill": "library"}) == {"fill": "library"}
    assert size_of(GeneratedSpace(structure, 1)).exact == 3 + 1


def decision_of(p, parameter):
    p.host("use", nothing, args=(parameter,))
    return finish(p).structure.decisions[0]


@pytest.mark.parametrize(
    ("kind", "arguments", "options", "values", "default"),
    [
        ("integer", (1, 4), {}, (1, 2, 3, 4), 1),
        ("integer", (3, 3), {}, (3,), 3),
        ("integer", (0, 10), {"step": 4, "default": 5}, (0, 4, 5, 8), 5),
        ("integer", (32, 300), {"log": True}, (32, 64, 128, 256), 32),
        ("categorical", (np.array([8, 2]),), {}, (2, 8), 8),
        ("categorical", (["b", "a"],), {"default": "a"}, ("b", "a"), "a"),
        ("categorical", ([True, False],), {"default": False}, (True, False), False),
    ],
)
def test_parameter_values(p, kind, arguments, options, values, default):
    decision = decision_of(p, getattr(p, kind)("n", *arguments, **options))
    assert (decision.values, decision.default) == (values, default)
    assert decision.ordered == (type(default) is int)


@pytest.mark.parametrize(
    ("kind", "low", "high", "log", "middle"),
    [
        ("integer", 0, 10**12, False, 5 * 10**11),
        ("real", -1, 1, False, 0),
        ("real", 0.01, 100, True, 1),
    ],
)
def test_wide_ranges_are_searched_on_a_grid_that_keeps_both_ends(p, kind, low, high, log, middle):
    values = decision_of(p, getattr(p, kind)("n", low, high, log=log)).values
    assert (len(values), values[0], values[32], values[-1]) == (65, low, middle, high)


def test_a_sub_program_can_be_used_twice_without_a_clash(p, x):
    def shift(source):
        out, into = p.buffers(out=4, into=4)
        p.kernel("pack", nothing, reads=source, writes=out, args=(p.integer("depth", 1, 2),))
        p.wait(*p.exchange(out, into, to=0, source=0))
        p.order("pack", "post_recv")
        return into

    with p.subprogram("outer"):
        first = shift(x)
        with p.subprogram("inner"):
            second = shift(first)
    p.kernel("end", nothing, reads=second)
    structure = finish(p).structure
    assert second.name == "outer.inner.into"
    assert list(structure.complete()) == ["outer.depth", "outer.inner.depth"]
    assert len({op.message for op in structure.ops if op.transfer}) == 2
    assert set(reasons(p)) >= {
        ("outer.pack", "outer.post_recv"),
        ("outer.wait_recv", "outer.inner.pack"),
        ("outer.inner.pack", "outer.inner.post_recv"),
        ("outer.inner.wait_recv", "end"),
    }


@pytest.mark.parametrize(
    ("pins", "stream_counts"),
    [({}, {1, 2}), ({"a": 1}, {1, 2}), ({"a": 1, "b": 1}, {1}), ({"a": 0, "b": 1}, {2})],
)
def test_pins_keep_ops_together_or_apart(p, pins, stream_counts):
    p.kernel("a", nothing)
    p.kernel("b", nothing)
    for name, stream in pins.items():
        p.pin(name, stream=stream)
    schedules = all_schedules(GeneratedSpace(finish(p).structure, 2))
    assert {schedule.stream_count for schedule in schedules} == stream_counts


def test_a_pin_may_name_an_op_that_only_some_alternatives_have(p):
    for fused in p.alternatives("fused", [False, True]):
        p.kernel("a", nothing)
        if not fused:
            p.kernel("b", nothing)
        p.pin("a", "b", stream=1)
    assert [op.pin for op in finish(p).structure.ops] == [1, 1, 1]


def test_a_group_needs_two_ops(p):
    for name, group in (("a", "pack"), ("b", "pack"), ("c", "alone")):
        p.kernel(name, nothing, group=group)
    assert [op.group for op in finish(p).structure.ops] == ["pack", "pack", None]


@pytest.mark.parametrize(
    ("before", "carried"),
    [
        (lambda p, x, y: None, True),
        (lambda p, x, y: p.copy("overwrite", y, x), False),
        (lambda p, x, y: p.kernel("half", nothing, writes=x.part("half", slice(2))), True),
        (lambda p, x, y: p.wait(p.broadcast(x)), True),
        (lambda p, x, y: p.wait(*p.exchange(y, x, to=None, source=None)), True),
    ],
    ids=["updated", "overwritten first", "half overwritten", "broadcast", "received from nobody"],
)
def test_an_input_that_one_iteration_changes_for_the_next_is_restored(p, x, y, before, carried):
    p.kernel("fill", nothing, writes=y)
    before(p, x, y)
    p.kernel("double", nothing, updates=x)
    assert finish(p).carried(()) == [x] * carried

"""Moves, the tree that they make, and the change between two schedules."""

import math
import random

import numpy as np
import pytest
from hypothesis import given, settings

import dse
from dse.core.schedule import without_syncs
from dse.edits.change import Change
from dse.edits.moves import Decide, Place, Restream, Shift
from dse.edits.sketch import Builder, Sketch
from dse.edits.summary import summary
from dse.program.planning.plan import finish
from dse.search.guided.tree import EditTree
from dse.space.base import draw
from dse.space.checker import violations
from dse.space.encoding import arrange
from dse.space.generated import GeneratedSpace
from tests import structures
from tests.rulebook.records import grouped_halo


def unrolled():
    p = dse.Program("unrolled")
    a, b, c = p.input("a", np.ones(4)), p.input("b", np.ones(4)), p.input("c", np.ones(4))
    for _ in p.iterations(2):
        for name, buffer in (("left", a), ("again", a), ("near", b), ("far", c)):
            p.kernel(name, np.negative, updates=buffer)
    p.priority("near")
    return finish(p).structure


def tree_of(structure, streams=2):
    tree = EditTree(Builder(structure), arrange(GeneratedSpace(structure, streams)), streams)
    tree.back_up(tree.start, 0)
    return tree


def assert_moves_are_safe_and_set_nothing_twice(structure, streams):
    tree, rng = tree_of(structure, streams), random.Random(0)
    for wave in range(6):
        for schedule in tree.grow(5, rng):
            tree.back_up(schedule, -wave - rng.random())
            assert not violations(structure, schedule)
            assert schedule.stream_count <= streams
            moves = tree.nodes[schedule].end.moves
            subjects = [(move.aspect, name) for move in moves for name, _ in move.settings]
            assert len(subjects) == len(set(subjects))
            assert tree.builder.schedule(tree.replay(moves).sketch) == schedule


def assert_a_change_is_made_by_its_moves(structure, streams):
    space, rng = GeneratedSpace(structure, streams), random.Random(0)
    for _ in range(4):
        tree, after = EditTree(Builder(structure), draw(space, rng), streams), draw(space, rng)
        change = Change(tree.builder, tree.start, after)
        made = tree.builder.schedule(tree.replay(change.moves(change.parts)).sketch)
        assert (made.order, made.decisions) == (after.order, after.decisions)
        if all(op.pin is None for op in structure.ops):
            assert without_syncs(made) == without_syncs(after)
        assert after == tree.start or summary(change)


CHECKS = [assert_moves_are_safe_and_set_nothing_twice, assert_a_change_is_made_by_its_moves]


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("program", [lambda: grouped_halo(4), structures.tuned, unrolled])
def test_on_programs_with_loops_and_choices(check, program):
    check(program(), 3)


@pytest.mark.parametrize("check", CHECKS)
@settings(max_examples=40, deadline=None)
@given(program=structures.programs())
def test_on_random_programs(check, program):
    check(*program)


def test_a_choice_within_another_is_made_after_it():
    p = dse.Program("nested")
    y = p.input("y", np.ones(4))
    for outer in p.alternatives("outer", ["a", "b"]):
        for inner in p.alternatives("inner", ["c", "d"]) if outer == "b" else [""]:
            p.kernel(outer + inner, np.negative, updates=y)
    tree = tree_of(structure := finish(p).structure)
    after = arrange(GeneratedSpace(structure, 2), {"outer": "b", "inner": "d"})
    change = Change(tree.builder, tree.start, after)
    assert tree.replay(change.moves(change.parts)).sketch.order == ["bd"]


BODY = [(f"far@{turn}", Place(False, (f"left@{turn}",))) for turn in (0, 1)]


@pytest.mark.parametrize(
    ("move", "words"),
    [
        (Shift(tuple(BODY)), "move every far up"),
        (Shift(tuple(BODY[:1])), "move far@0 up to just before left@0"),
        (Restream((("near@0", 1), ("near@1", 1))), "put every near on a new stream"),
        (Decide((("priority of near", "high"),)), "give the stream of near high priority"),
    ],
)
def test_a_summary_names_what_changes(move, words):
    tree = tree_of(unrolled())
    after = tree.builder.schedule(move.apply(Sketch.of(tree.start), tree.builder))
    assert summary(Change(tree.builder, tree.start, after)) == words


def test_an_op_takes_along_what_it_needs():
    tree = tree_of(unrolled())
    moved = tree.replay([Shift((("again@1", Place(False, ("near@0",))),))]).sketch
    assert moved.order[:5] == ["left@0", "again@0", "left@1", "again@1", "near@0"]


def test_the_tree_deepens_where_costs_are_lowest():
    structure, rng = structures.independent(7, "host"), random.Random(0)
    tree, wanted = tree_of(structure), structure.op_names[::-1]
    tree.back_up(tree.start, math.inf)
    for _ in range(100):
        for schedule in tree.grow(8, rng):
            tree.back_up(
                schedule, sum(abs(wanted.index(op) - n) for n, op in enumerate(schedule.order))
            )
    assert min(tree.nodes, key=lambda each: tree.nodes[each].cost).order == wanted

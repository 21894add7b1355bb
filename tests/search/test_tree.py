import random
from itertools import islice

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from dse.search.tree import ForkTree
from dse.space.base import all_schedules, draw
from dse.space.generated import GeneratedSpace
from tests.structures import halo, independent, programs


def nodes(node):
    return [node, *(below for child in node.children.values() for below in nodes(child))]


@settings(max_examples=40)
@given(programs(max_ops=4, max_messages=0), st.integers(0, 2**32))
def test_any_mix_of_moves_sees_each_schedule_once_and_counts_it(program, seed):
    space, rng = GeneratedSpace(*program), random.Random(seed)
    everything = list(islice(all_schedules(space), 200))
    assume(len(everything) < 200)
    tree, times = ForkTree(space), {}
    while not (tree.root and tree.root.closed):
        move = rng.randrange(3) if times else 0
        if move == 0:
            schedule = rng.choice([schedule for schedule in everything if schedule not in times])
        else:
            if move == 1:
                branch = tree.select(lambda parent, child: child.low, rng, widening=0.5)
            else:
                branch = tree.beside(rng.choice(list(times)), rng)
            schedule = draw(space, rng, branch.prefix)
        assert schedule not in times
        times[schedule] = rng.random()
        tree.add(schedule)
        tree.back_up(schedule, times[schedule])
    assert set(times) == set(everything)
    assert tree.select(lambda parent, child: 0, rng) is None
    assert tree.beside(everything[0], rng) is None
    paths = {schedule: space.path(schedule) for schedule in everything}
    for node in nodes(tree.root):
        prefix = list(node.path[: node.depth])
        below = [times[s] for s, path in paths.items() if path[: node.depth] == prefix]
        assert (node.visits, node.timed) == (len(below), len(below))
        assert (node.low, node.high, times[node.fastest]) == (min(below), max(below), min(below))


def test_paths_get_no_nodes_below_where_they_part():
    space, rng = GeneratedSpace(halo(26), 4), random.Random(0)
    tree = ForkTree(space)
    for _ in range(20):
        tree.add(draw(space, rng))
    assert len(tree.root.path) > 100
    assert len(nodes(tree.root)) < 3 * 20


def test_beside_changes_as_little_as_it_can():
    space, rng = GeneratedSpace(independent(5, "host"), 1), random.Random(0)
    tree, first = ForkTree(space), next(all_schedules(space))
    tree.add(first)
    second = draw(space, rng, tree.beside(first, rng).prefix)
    assert second.order == ("op0", "op1", "op2", "op4", "op3")


def test_widening_limits_the_children_of_a_wide_fork():
    space, rng = GeneratedSpace(independent(40, "host"), 1), random.Random(0)
    tree = ForkTree(space)
    for _ in range(25):
        branch = tree.select(lambda parent, child: 0, rng, widening=1)
        tree.add(draw(space, rng, branch.prefix))
    assert len(tree.root.children) == 5

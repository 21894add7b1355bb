"""Random programs that leave out one read, write or shared array. DSE_CASES sets how many."""

import os
import random
from collections import Counter
from itertools import combinations
from types import SimpleNamespace
from typing import NamedTuple

import networkx as nx
import numpy as np
import pytest

import dse
from dse.execute.backends.cpu import CpuBackend
from dse.space.encoding import arrange
from tests.measure.benches import open_bench

pytestmark = pytest.mark.mpi
CASES = int(os.environ.get("DSE_CASES", 40))
CELLS = 6


class Step(NamedTuple):
    """An op. It has a result of its own, and uses some of the program's arrays."""

    name: str
    uses: dict[int, str]  # By array: reads, writes or updates.
    after: list[str]  # The ops whose results it reads.


def random_steps(pick, is_input):
    steps, written = [], {array for array, given in enumerate(is_input) if given}
    for number in range(pick.randint(2, 6)):
        arrays = pick.sample(range(len(is_input)), pick.randint(0, min(2, len(is_input))))
        modes = ["reads", "reads", "writes", "updates"]
        uses = {array: pick.choice(modes) if array in written else "writes" for array in arrays}
        written.update(uses)
        after = [each.name for each in steps if pick.random() < 0.2]
        steps.append(Step(f"op{number}", uses, after))
    return steps


def kernel_of(number, step, arrays, in_args):
    """It finds the program's arrays by itself, whatever is declared."""
    own = {array: arrays[array] for array in step.uses if array not in in_args}

    def kernel(x, index, *rest):
        found = own | dict(zip(in_args, rest[len(rest) - len(in_args) :], strict=True))
        out = rest[len(rest) - len(in_args) - 1]
        out[:] = x[index.astype(int)] * (number + 2) + sum(rest[: len(step.after)])
        for array, mode in step.uses.items():
            if mode != "writes":
                out += (array + 2) * found[array]
        for array, mode in step.uses.items():
            if mode != "reads":
                # Two ops that always wrote the same values would not race.
                found[array][:] = out + array + 101 * (number + 1)

    return kernel


def random_program(seed, forgets):
    """The program, its steps, and what it leaves out."""
    pick, rng = random.Random(seed), np.random.default_rng(seed)
    dtype = pick.choice([np.float64, np.float32, np.int64])
    is_input = [pick.random() < 0.3 for _ in range(pick.randint(1, 3))]
    steps = []
    while not any(step.uses for step in steps):
        steps = random_steps(pick, is_input)
    victim = pick.choice([step for step in steps if step.uses])
    lost = pick.choice(list(victim.uses))
    whole_array = not is_input[lost] and pick.random() < 0.5
    fault = "array" if whole_array else "read" if victim.uses[lost] == "reads" else "write"
    through_args = forgets and whole_array and pick.random() < 0.5

    def values():
        return rng.uniform(1, 9, CELLS).astype(dtype)

    p, arrays = dse.Program("random"), [values() for _ in is_input]
    x = p.input("x", values() if rng.random() < 0.7 else np.ones(CELLS, dtype))
    index = p.input("index", rng.permutation(CELLS).astype(rng.choice(["i4", "f8"])))
    buffers = {
        array: p.borrow(f"m{array}", arrays[array], scratch=not is_input[array])
        for array in range(len(arrays))
        if not (forgets and whole_array and array == lost)
    }
    results = {}
    for number, step in enumerate(steps):
        declared = {"reads": [x, index, *map(results.get, step.after)], "updates": [], "writes": []}
        for array, mode in step.uses.items():
            if array in buffers and not (forgets and step is victim and array == lost):
                declared[mode].append(buffers[array])
        results[step.name] = p.buffer(f"y{number}", CELLS, dtype)
        declared["writes"].append(results[step.name])
        in_args = [lost] if through_args and lost in step.uses else []
        kernel = kernel_of(number, step, arrays, in_args)
        p.kernel(step.name, kernel, **declared, args=[arrays[each] for each in in_args])
    return p, steps, fault


def races(program, steps):
    """The pairs that really conflict, and that no path orders."""
    graph = program.graph()
    return [
        (one.name, other.name)
        for one, other in combinations(steps, 2)
        if any({one.uses[k], other.uses[k]} != {"reads"} for k in one.uses.keys() & other.uses)
        and not nx.has_path(graph, one.name, other.name)
    ]


def objection(program):
    """Of the program as written, on one stream, where no race can show by luck."""
    try:
        with open_bench("python", program) as (bench, space):
            return bench.check(bench.bind(arrange(space)))
    except dse.ProgramError as error:
        return str(error)


def nothing():
    pass


def stream_without_a_thread(_backend):
    """Work is done when it is launched, which is quicker and leaves even less to luck."""
    event = SimpleNamespace(record=nothing, wait=nothing)
    rest = dict.fromkeys(["idle", "take_error", "close"], nothing)
    return SimpleNamespace(put=lambda call, label="": call, event=lambda: event, **rest)


@pytest.mark.timeout(600 + CASES)
def test_every_race_is_refused_and_no_whole_program_is_blamed(monkeypatch):
    monkeypatch.setattr(CpuBackend, "_new_stream", stream_without_a_thread)
    counts, missed, blamed = Counter(), [], []
    for seed in range(CASES):
        if problem := objection(random_program(seed, forgets=False)[0]):
            blamed.append((seed, problem))
        program, steps, fault = random_program(seed, forgets=True)
        pairs, problem = races(program, steps), objection(program)
        counts[f"{fault}, {'a race' if pairs else 'no race'}"] += 1
        counts["both ops named"] += any(all(f"{op} (" in problem for op in pair) for pair in pairs)
        if pairs and not problem:
            missed.append((seed, fault))
        if problem and not pairs and fault != "write":  # An undeclared write is always refused.
            blamed.append((seed, problem))
    print(f"{CASES:,} cases {sorted(counts.items())}: {len(missed)} missed, {len(blamed)} blamed")
    assert (missed, blamed) == ([], [])
    assert counts["both ops named"]

"""The printed diffs, typed in as they stand, give the timed schedule and the right answer."""

import json
import random
import re
from importlib.metadata import entry_points
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dse
from dse.program.loader import load_program
from dse.records.source import open_source
from dse.space.encoding import arrange
from dse.space.generated import GeneratedSpace
from tests import structures
from tests.edits.printed import check_typed, printed, random_chain
from tests.edits.typist import Typist
from tests.execute.cuda.devices import outcomes
from tests.plans import structure_of

SUBJECTS = Path(__file__).with_name("subjects.py")
BUNDLED = {
    "spmv": {"rows": 101, "tune": True},
    "halo": {"size": 3},
    "cg": {"rows": 101, "per_row": 3},
    "pipeline": {"window_kib": 8, "max_chunks": 4},
    "jacobi": {"size": 5},
    "transpose": {"size": 8, "fields": 2},
    "train": {"layers": 4, "width": 5, "batch": 3},
    "lookup": {"rows": 64, "width": 5, "batch": 70, "lifetime": 3},
}
CASES = {
    **{name: (name, given) for name, given in BUNDLED.items()},
    **{f"swept {n}": (f"{SUBJECTS}:swept", {}) for n in range(5)},
    **{f"random {seed}": (f"{SUBJECTS}:random_program", {"seed": seed}) for seed in range(30)},
}


def structure_for(program, settings):
    return structure_of(load_program(program), 2, settings)


def typed_chain(structure, streams, rng):
    chain = random_chain(structure, streams, rng)
    text = printed(structure, chain)
    assert len(list(check_typed(Typist(structure), text, chain[1:]))) == len(chain) - 1
    return text


def test_the_cases_cover_every_bundled_program():
    entries = entry_points(group="dse.programs")
    assert set(BUNDLED) == {entry.name for entry in entries if entry.value.startswith("dse.")}


@pytest.mark.parametrize("case", CASES)
def test_any_edit_of_a_program_gives_the_timed_schedule(case):
    typed_chain(structure_for(*CASES[case]), 3, random.Random(case))


@settings(max_examples=40)
@given(structures.programs(decisions=False), st.randoms(use_true_random=True))
def test_any_edit_of_any_dag_gives_the_timed_schedule(program, rng):
    structure, streams = program
    if not any(op.pin for op in structure.ops):  # The typist starts from one stream.
        typed_chain(structure, streams, rng)


def searched(name, folder):
    """What a search on the simulator advises, and the code that its edits start from."""
    found = dse.explore(name, BUNDLED[name], ranks=2, backend="sim", budget=30, out=folder / name)
    record = open_source(found.path)
    report = json.loads((found.path / "report.json").read_text())
    text = (found.path / "report.txt").read_text().partition("\nRecipe\n")[0]
    text = text.partition("\nThe answer\n")[0]
    start = {}
    if report["edits"] and record.users_baseline is not None:
        start["code"] = [line[2:] for line in report["edits"][0]["diff"] if line[0] != "+"]
        start["decisions"] = record.trials[record.users_baseline].schedule.decisions
    schedules = [record.trials[edit["trial"]].schedule for edit in report["edits"]]
    list(check_typed(Typist(record.header.structure, **start), text, schedules))
    return {"program": name, "settings": BUNDLED[name], "text": text, **start}


def edited(program, order=(), streams=None):
    structure = structure_for(f"{SUBJECTS}:{program}", {})
    space = GeneratedSpace(structure, 2)
    text = printed(structure, [arrange(space), arrange(space, None, order, streams)])
    return {"program": f"{SUBJECTS}:{program}", "settings": {}, "text": text}


@pytest.fixture(scope="module")
def loops(tmp_path_factory):
    """For each case and each rank, whether the loop's answer is right after each edit."""
    folder = tmp_path_factory.mktemp("typed")
    cases = {f"{name}, searched": searched(name, folder) for name in BUNDLED}
    for name, (program, settings_) in CASES.items():
        text = typed_chain(structure_for(program, settings_), 3, random.Random(name))
        cases[name] = {"program": program, "settings": settings_, "text": text}
    carried = cases["carried"] = edited("carried", streams={"right": 1})
    careless = re.sub(r".*before the next step\n", "", carried["text"])
    cases["carried, with no last wait"] = carried | {"text": careless}
    posts = ["post_recv_down", "post_recv_up", "post_send_up", "post_send_down"]
    halos = cases["halos"] = edited("two_halos", posts)
    cases["halos, with one tag"] = halos | {"text": halos["text"].replace("distinct", "")}
    (folder / "texts.json").write_text(json.dumps(cases))
    variables = {"TEXTS": folder / "texts.json", "DOUBLE_AWARE_MPI": 1}
    return outcomes("double", "tests.edits.job_typed", **variables)


@pytest.mark.mpi
@pytest.mark.slow
class TestInALoop:
    @pytest.mark.parametrize("case", [*CASES, "carried", "halos"])
    def test_any_edit_gives_the_right_answer(self, loops, case):
        assert all(rank and all(rank) for rank in loops[case])

    def test_the_edits_of_a_search_give_the_right_answer(self, loops):
        answers = {name: loops[f"{name}, searched"] for name in BUNDLED}
        assert all(all(rank) for ranks in answers.values() for rank in ranks), answers
        assert sum(bool(ranks[0]) for ranks in answers.values()) >= len(BUNDLED) // 2

    @pytest.mark.parametrize("case", ["carried, with no last wait", "halos, with one tag"])
    def test_an_edit_that_is_typed_carelessly_gives_a_wrong_one(self, loops, case):
        assert loops[case] == [[False], [False]]

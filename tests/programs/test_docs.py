"""The code in the tutorial and in the builder's reference does what the pages say."""

import json
import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pytest

import dse
from dse.program.loader import load_program
from dse.program.planning.plan import finish
from dse.records.source import open_source
from tests.edits.typist import Typist, edits_in
from tests.jobs import DSE, ROOT, run, run_ranks
from tests.plans import structure_of

DOCS = ROOT / "docs"
TUTORIAL = (DOCS / "tutorial.md").read_text()
COMMANDS = re.findall(r"^    dse (explore .*)", TUTORIAL, re.MULTILINE)
REFERENCE = (DOCS / "programs.md").read_text()


def python_blocks(page):
    return re.findall(r"```python\n(.*?)```", page, re.DOTALL)


def edited(code, number):
    lines = re.findall(r"```diff\n(.*?)```", TUTORIAL, re.DOTALL)[number].splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] != mark) for mark in "+-")
    assert old in code
    return code.replace(old, new)


def test_the_tutorial_shows_its_whole_file_in_under_40_lines():
    example = (DOCS / "heat.py").read_text()
    assert python_blocks(TUTORIAL)[1] == example
    assert len(example.splitlines()) < 40
    assert f"in {len(example.splitlines())} lines" in TUTORIAL


def test_the_tutorial_quotes_a_real_edge(monkeypatch):
    monkeypatch.syspath_prepend(DOCS)
    structure = structure_of(load_program(f"{DOCS / 'heat.py'}:heat"), 2, {"width": 2})
    assert f"the {len(structure.ops)} ops" in TUTORIAL
    assert any(f"{e.before} -> {e.after}: {e.reason}\n" in TUTORIAL for e in structure.edges)


@pytest.mark.mpi
@pytest.mark.slow
def test_the_tutorial_runs_on_real_ranks_and_computes_what_the_plain_loop_does(tmp_path):
    out = tmp_path / "run"
    command = COMMANDS[0]
    overrides = ["--out", out, "--backend", "cpu", "--budget", "3", "--set", "width=64"]
    text = run([*DSE, *shlex.split(command), *overrides], cwd=DOCS).stdout
    report = json.loads((out / "report.json").read_text())
    assert (report["ranks"], report["schedules_measured"]) == (2, 3)
    trials = dse.load(out).trials
    assert {trial["status"] for trial in trials} == {"ok"}
    (baseline,) = (trial["schedule"] for trial in trials if trial["purpose"] == "baseline")
    streams = {step.op: step.stream for step in baseline.steps}
    assert streams["middle"] != streams["top"] == streams["bottom"]
    assert "baseline" in text

    (tmp_path / "loop.py").write_text(edited(python_blocks(TUTORIAL)[0], 0))
    job = Path(__file__).with_name("tutorial_job.py")
    run_ranks(2, job, DOCS / "heat.py", tmp_path / "loop.py", out)


@pytest.mark.slow
def test_the_tutorials_edit_is_advised_and_then_takes_the_time_that_it_promised(tmp_path):
    heat = runpy.run_path(str(DOCS / "heat.py"))["heat"]
    found = dse.explore(heat, ranks=2, backend="sim", streams=2, budget=40, out=tmp_path / "run")
    edit = json.loads((found.path / "report.json").read_text())["edits"][0]
    assert "middle" in edit["text"]
    (quoted,) = edits_in(TUTORIAL.replace("\n```", "\n"))
    code = [line[2:] for line in edit["diff"] if line[0] != "+"]
    Typist(open_source(found.path).header.structure, code).type_in(quoted)
    (tmp_path / "heat.py").write_text(edited((DOCS / "heat.py").read_text(), 1))
    text = run([*DSE, *shlex.split(COMMANDS[-1])], cwd=tmp_path).stdout
    claim = r"Your baseline takes (\S+) µs"
    for promise in (re.search(claim, TUTORIAL), re.search(r"-> (\S+) µs", quoted.summary)):
        assert float(re.search(claim, text)[1]) == pytest.approx(float(promise[1]), rel=0.03)


def test_the_references_example_builds_and_is_refused_as_shown(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def build(code):
        (tmp_path / "shift.py").write_text(code)
        return structure_of(load_program(f"{tmp_path / 'shift.py'}:shift"), 3, {})

    example = python_blocks(REFERENCE)[0]
    assert len(build(example).ops) == 6
    with pytest.raises(dse.ProgramError) as caught:
        build(example.replace("    p.wait(receive)\n", ""))
    assert all(f"    {line}\n" in REFERENCE for line in str(caught.value).splitlines())


def test_the_references_alternatives_build():
    p = dse.Program("pieces")
    x, y = p.input("x", np.ones(8)), p.buffer("y", 8)
    [block] = (each for each in python_blocks(REFERENCE) if "the number of pieces" in each)
    exec(block, {"p": p, "x": x, "y": y, "np": np})
    structure = finish(p).structure
    assert len(structure.active_ops({"the number of pieces": 4})) == 4


def test_the_references_sweep_is_cut_as_it_says():
    p, n = dse.Program("sweep"), 8
    new, old, norm = p.inputs(new=np.ones((n + 2, 4)), old=np.ones((n + 2, 4)), norm=np.ones(1))
    omega = p.input("omega", np.ones(1), host=True)
    [block] = (each for each in python_blocks(REFERENCE) if "dse.Range" in each)
    exec(block, {**locals(), "dse": dse, "sweep": print, "width": 4})
    edges = [new.part(str(row), np.s_[row : row + 1]) for row in (1, n)]
    p.wait(*p.exchange(*edges, to=0, source=0))
    structure = finish(p).structure
    [cut] = structure.decisions
    pieces = [op.name for op in structure.ops if op.piece_of]
    assert len(pieces) == 3
    assert all(f"`{name}`" in REFERENCE for name in (cut.name, *cut.values, *pieces))


@pytest.mark.parametrize("page", [ROOT / "README.md", *DOCS.glob("*.md")], ids=lambda p: p.name)
def test_every_link_between_pages_leads_somewhere(page):
    broken = []
    for name, anchor in re.findall(r"\]\((?!http)([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / name if name else page
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else []
        anchors = {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}
        if not target.exists() or (anchor and anchor not in anchors):
            broken.append(f"{name}#{anchor}")
    assert broken == []

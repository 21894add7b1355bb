import json
import random
from dataclasses import replace
from itertools import pairwise

import pytest

import dse
from dse.core.record import Header, Record
from dse.core.schedule import Schedule, Step, without_syncs
from dse.core.trial import Trial
from dse.edits.sketch import Builder, Sketch
from dse.export import export
from dse.features.evaluation import follows
from dse.features.keys import answers_from_json
from dse.findings.findings import analyse
from dse.findings.recipe_sampling import SteeredDraws
from dse.findings.route import route
from dse.measure.sim import SimBench
from dse.model.timeline.platform import Platform
from dse.records.source import open_source
from dse.report import render
from dse.search import Task
from dse.search.guided import GuidedSearch
from dse.space.encoding import arrange
from dse.space.generated import GeneratedSpace
from tests import structures
from tests.rulebook.records import comes_before, spmv_schedules, stream_of


def whole_spmv(micros, noise=0.002):
    """Every third schedule, and all that have their syncs as late as they can be."""
    structure, rng = structures.spmv(), random.Random(0)
    builder, written = Builder(structure), arrange(GeneratedSpace(structure, 2))
    plain = {
        builder.schedule(Sketch.of(without_syncs(each))._replace(syncs_of=None))
        for each in spmv_schedules()[::2]
    }
    trials = [Trial(written, purpose="written"), *map(Trial, sorted(plain - {written}, key=repr))]
    times = [1e-6 * micros(trial.schedule) * (1 + rng.gauss(0, noise)) for trial in trials]
    timed = [replace(t, seconds=s, error=noise * s) for t, s in zip(trials, times, strict=True)]
    return Record(Header(structure, "sim", 2), timed)


def planted(schedule):
    shared = stream_of(schedule, "y_remote") == stream_of(schedule, "y_local")
    slight = 0.1 * comes_before(schedule, "wait_send", "wait_recv")
    return 100 + 10 * shared + 30 * comes_before(schedule, "post_send", "post_recv") + slight


def test_the_largest_gain_comes_first_and_one_within_the_noise_is_left_out():
    way = route(record := whole_spmv(planted))
    assert [edit.seconds for edit in way.edits] == pytest.approx([110e-6, 100e-6], rel=0.01)
    assert comes_before(record.trials[way.edits[0].trial].schedule, "post_recv", "post_send")
    assert way.edits[1].text.endswith("on a new stream")


def test_a_gain_with_no_timed_stop_on_the_way_is_one_edit():
    record = whole_spmv(planted)
    record.trials[1:] = [min(record.trials, key=lambda trial: trial.seconds)]
    [edit] = route(record).edits
    assert edit.trial == 1
    assert "stream" in edit.text
    assert all(op in edit.text or "more" in edit.text for op in edit.ops)


def chain_of(*orders):
    """Each is faster than the one before."""
    space = GeneratedSpace(structures.independent(4, "host"), 1)
    names = space.structure.op_names
    schedules = [arrange(space, order=[names[int(n)] for n in order]) for order in orders]
    trials = [Trial(each, seconds=1 / n, error=1e-4) for n, each in enumerate(schedules, 1)]
    trials[0] = replace(trials[0], purpose="written")
    return [edit.trial for edit in route(Record(Header(space.structure, "sim", 1), trials)).edits]


def test_no_edit_undoes_or_repeats_an_earlier_one():
    assert chain_of("0123", "1023", "1032") == [1, 2]
    assert chain_of("0123", "1023", "0132") == [2]
    assert chain_of("0123", "0312", "3012") == [2]


def test_a_needless_sync_is_a_line_to_delete():
    structure = structures.chain(3)
    plain = arrange(GeneratedSpace(structure, 1))
    first, *rest = plain.steps
    synced = Schedule.of([first, Step.record(9, 0), Step.host_wait(9), *rest])
    bench = SimBench(structure, Platform(), 0)
    strategy = GuidedSearch(Task(GeneratedSpace(structure, 1), "fastest", 10, 0))
    trials = [replace(bench.measure(synced), purpose="baseline")]
    strategy.tell(trials[0])
    trials.append(bench.measure(strategy.ask().schedule))
    [edit] = route(Record(Header(structure, "sim", 1), trials)).edits
    assert edit.text == f"delete the needless sync after {first.op}"


def test_a_schedule_that_ties_with_the_best_is_left_alone():
    record = whole_spmv(lambda s: 100 + 30 * comes_before(s, "post_recv", "post_send"))
    record.trials[0] = replace(record.trials[0], seconds=99.6e-6)
    assert "ties with the best. Change nothing." in " ".join(render(record).split())


def test_noise_yields_no_edit_no_speed_up_and_no_recipe():
    record = whole_spmv(lambda _: 100, noise=0.05)
    # The stated errors are far too small, and the program as written had bad luck.
    record.trials[:] = [replace(trial, error=1e-8) for trial in record.trials]
    record.trials[0] = replace(record.trials[0], seconds=112e-6)
    record.header = replace(record.header, backend="cpu")
    findings = analyse(record)
    assert route(record).edits
    assert (findings.route.edits, findings.recipe) == ((), None)
    assert findings.best.over_written.tie


def test_few_simulated_times_that_are_far_apart_still_give_their_edit():
    record = whole_spmv(lambda s: 100 + 900 * comes_before(s, "post_send", "post_recv"))
    way = route(record)
    ranked = sorted(record.trials[1:], key=lambda trial: trial.seconds)
    edited = record.trials[way.edits[0].trial]
    record.trials[1:] = [edited, *[t for t in ranked if t is not edited][:3], *ranked[-3:]]
    assert route(record, only_noise=True).edits[0].trial == 1


def test_steered_draws_are_eager_and_one_that_holds_an_op_back_is_not():
    structure, eager = structures.spmv(), [(("eager",), True)]
    space = GeneratedSpace(structure, 2)
    drawn = SteeredDraws(space).draw(eager, range(40))
    assert len(drawn) > 10
    for schedule in drawn:
        first_wait = [step.kind for step in schedule.steps].index("host_wait")
        assert {"pack", "y_local", "post_recv"} <= {s.op for s in schedule.steps[:first_wait]}
    late = arrange(space, order=["pack", "post_recv", "post_send", "y_local"])
    assert not follows(eager, structure, [late]).any()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    found = dse.explore("spmv", backend="sim", budget=72, out=tmp_path_factory.mktemp("a") / "run")
    return open_source(found.path), json.loads((found.path / "report.json").read_bytes())


@pytest.mark.slow
def test_a_runs_edits_lead_to_the_schedules_that_it_timed(run):
    record, report = run
    assert len(record.trials) == 72
    assert 1 <= len(report["edits"]) <= 5
    times = [report["edits_from"]["seconds"], *(edit["seconds"] for edit in report["edits"])]
    assert times == sorted(times, reverse=True)
    assert times[0] - times[-1] > 0.8 * (times[0] - report["best"]["seconds"])
    for number, edit in enumerate(report["edits"], 1):
        assert edit["where"].startswith("program.py:")
        trial = record.trials[edit["trial"]]
        assert trial.seconds == pytest.approx(edit["seconds"])
        code = export(record, "python", f"edit{number}")
        assert f"trial {edit['trial']}" in code.lower()


@pytest.mark.slow
def test_a_runs_recipe_is_tested_on_fresh_schedules_that_follow_it(run):
    record, report = run
    recipe = report["recipe"]
    assert len(recipe["conditions"]) <= 5
    assert max(map(len, recipe["conditions"])) <= 100
    fresh = [trial for trial in record.trials if trial.purpose == "recipe"]
    assert len(fresh) >= 4
    answers = answers_from_json(recipe["keys"])
    assert follows(answers, record.header.structure, [trial.schedule for trial in fresh]).all()
    times = [trial.seconds for trial in fresh]
    assert recipe["range"] == pytest.approx([min(times), max(times)])
    assert max(times) < 1.1 * report["best"]["seconds"]


@pytest.mark.slow
def test_a_runs_summary_is_one_screen_that_opens_with_the_edits(run):
    lines = run[1]["summary"]
    assert len(lines) <= 80
    headings = [title for title, rule in pairwise(lines) if rule.startswith("---")]
    assert headings == ["What to change", "The result", "Recipe", "Rules"]

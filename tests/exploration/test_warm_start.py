"""`--from`: what is carried over, what is refused, and that the new run stands alone."""

import json
import shutil
from dataclasses import replace

import pytest

import dse
from dse.core.record import Header, Record
from dse.core.schedule import Schedule, Step, without_syncs
from dse.core.structure import Decision, Op, Structure
from dse.core.trial import Trial
from dse.errors import InputError
from dse.exploration.warm_start import warm_start_from
from dse.findings.carry_over import carry_over
from dse.model.surrogate.learner import Learner
from dse.model.surrogate.population import Population
from dse.model.timeline.matching import renamed
from dse.records import codec
from dse.records.observed import observed_structure
from dse.records.source import open_source
from dse.search import Task, create
from dse.space.base import all_schedules
from dse.space.checker import violations
from dse.space.encoding import arrange
from dse.space.generated import GeneratedSpace
from tests import structures
from tests.rulebook.records import grouped_halo, spmv_sample
from tests.search import landscape


def kernel(op="kernel", **values):
    decisions = tuple(Decision(n, "parameter", tuple(v), v[0], True) for n, v in values.items())
    return Header(
        Structure("k", (Op(op, "kernel", parameters=tuple(values)),), (), decisions), "sim", 1
    )


def record_of(header, seconds, every=1):
    schedules = list(all_schedules(GeneratedSpace(header.structure, header.streams)))[::every]
    times = [seconds(**schedule.decisions) for schedule in schedules]
    trials = [Trial(s, "ok" if t else "failed", t) for s, t in zip(schedules, times, strict=True)]
    return Record(header, trials)


def bowl(a, b, c):
    return 1 + 0.1 * (abs(a - 7) + abs(b - 2) + abs(c - 5))


CUBE = kernel(a=range(1, 9), b=range(1, 9), c=range(1, 9))


def searched(source, seconds, budget):
    warm = warm_start_from(source, "old", CUBE)
    search = create("guided", Task(GeneratedSpace(CUBE.structure, 1), "fastest", budget, 0, warm))

    def measure(proposal):
        time = seconds(**proposal.schedule.decisions)
        return Trial(proposal.schedule, "ok" if time else "failed", time, notes=proposal.notes)

    return Record(replace(CUBE, warm_start=warm), landscape.run(search, budget, measure))


def test_a_source_on_another_scale_leads_to_a_best_that_it_never_timed():
    source = record_of(CUBE, lambda **made: 1e3 * bowl(**made), every=7)
    assert min(trial.seconds for trial in source.trials) > 1e3
    record = searched(source, bowl, 10)
    assert min(trial.seconds for trial in record.trials) == 1
    assert carry_over(record).verdict == "carried over well"


def test_a_source_that_misleads_is_found_out():
    record = searched(record_of(CUBE, lambda **made: 1 / bowl(**made), every=7), bowl, 14)
    assert record.trials[0].seconds > 2
    assert min(trial.seconds for trial in record.trials) <= 1.1
    assert carry_over(record).verdict == "misled"


def test_what_failed_there_is_tried_less_but_not_ruled_out():
    source = record_of(CUBE, lambda **made: None if made["a"] > 6 else bowl(**made), every=7)
    space = GeneratedSpace(CUBE.structure, 1)
    whole = list(all_schedules(space))
    learner = Learner(Population(space, whole, 0, warm_start=warm_start_from(source, "", CUBE)), 0)
    learner.learn([Trial(schedule, seconds=1.0) for schedule in whole[:4]])
    chances = learner.chance_of_working(whole)
    assert (chances[0], 0 < chances[-1] < 0.2) == (1, True)


def test_values_are_matched_by_name_and_nearness():
    old = kernel("theirs", size=(16, 32, 50, 512), gone=(0, 1))
    new = kernel("ours", size=(32, 64, 128), new=(3, 4))
    warm = warm_start_from(record_of(old, lambda size, gone: size + gone), "old", new)
    steps = (Step.run("ours", 0),)
    assert warm.seconds == (32, 33, 50, 51)
    assert [without_syncs(schedule) for schedule in warm.schedules[1:3]] == [
        Schedule.of(steps, (), {"size": size, "new": 3}) for size in (32, 64)
    ]


def test_new_members_of_a_group_do_as_the_old_ones_did():
    small, large = Header(grouped_halo(2), "sim", 2), Header(grouped_halo(4), "sim", 3)
    space = GeneratedSpace(small.structure, 2)
    written = arrange(space)
    packs = [op.name for op in small.structure.ops if op.group == "pack"]
    late = arrange(space, order=[name for name in written.order if name not in packs])
    source = Record(small, [Trial(arrange(space, order=packs), seconds=1), Trial(late, seconds=2)])
    early, late = warm_start_from(source, "old", large).schedules
    assert not violations(large.structure, early) + violations(large.structure, late)
    packs = {op.name for op in large.structure.ops if op.group == "pack"}
    assert set(early.order[:4]) == packs != set(late.order[:4])


def test_the_same_graph_under_other_names_is_recognised():
    ours = structures.spmv()
    names = {name: f"op{index}" for index, name in enumerate(ours.op_names)}
    theirs = Structure(
        "theirs",
        tuple(replace(op, name=names[op.name], group=None) for op in ours.ops),
        tuple(replace(e, before=names[e.before], after=names[e.after]) for e in ours.edges),
    )
    trials = [Trial(s, seconds=1.0 + n) for n, s in enumerate(spmv_sample(5, 0))]
    header = Header(ours, "sim", 2)
    warm = warm_start_from(renamed(Record(header, trials), theirs, names), "old", header)
    assert len(warm.schedules) == 5
    assert not any(violations(ours, schedule) for schedule in warm.schedules)


def test_a_run_warms_a_table_that_has_other_names_and_marker_ops():
    program, schedules = structures.spmv(), spmv_sample(30, 0)

    def recorded(schedule):
        steps = (step._replace(op=step.op and step.op.upper()) for step in schedule.steps)
        return Schedule.of([Step.run("first"), *steps, Step.run("last")])

    table = Header(observed_structure("table", list(map(recorded, schedules))), "replay", 2)
    trials = [Trial(schedule, seconds=1.0 + n) for n, schedule in enumerate(schedules)]
    warm = warm_start_from(Record(Header(program, "sim", 2), trials), "old", table)
    assert [s.order for s in warm.schedules] == [recorded(s).order for s in schedules]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (record_of(kernel(x=(1, 2)), lambda x: x), "nothing in common"),
        (record_of(kernel(a=(1, 2), x=(1, 2), y=(1, 2)), lambda a, x, y: a), "too little in"),
        (record_of(kernel(a=(64, 128), b=(64, 128)), lambda a, b: a), "nothing in common"),
        (record_of(CUBE, lambda **made: None), "nothing to learn"),
        (Record(CUBE), "nothing to learn"),
    ],
)
def test_a_useless_source_is_refused(source, cause):
    with pytest.raises(InputError, match=cause):
        warm_start_from(source, "old", CUBE)


def test_a_large_source_is_thinned_and_stored_whole():
    source = record_of(CUBE, lambda **made: None if made["b"] == 8 else bowl(**made))
    header = replace(CUBE, warm_start=warm_start_from(source, "old", CUBE))
    seconds = header.warm_start.seconds
    assert (len(seconds), seconds[0], seconds[-1]) == (250, 1, None)
    assert codec.header_from_json(json.loads(json.dumps(codec.header_to_json(header)))) == header


@pytest.mark.slow
def test_the_new_run_resumes_and_reports_without_its_source(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    common = {"backend": "sim", "progress": "none"}
    dse.explore("spmv", {"rows": 400}, strategy="random", budget=20, out=old, **common)
    with pytest.raises(InputError, match="in common"):
        dse.explore("pipeline", from_run=old, out=new, **common)
    with pytest.raises(InputError, match="needs the guided strategy"):
        dse.explore("spmv", from_run=old, strategy="random", out=new, **common)
    assert not new.exists()

    common |= {"ranks": 4, "goal": "fastest", "out": new}
    dse.explore("spmv", from_run=old, budget=5, **common)
    old_times = {trial.seconds for trial in open_source(old).trials}
    shutil.rmtree(old)
    with pytest.raises(InputError, match=r"started from .*old, and not from"):
        dse.explore("spmv", from_run=tmp_path, **common)
    run = dse.explore("spmv", from_run=old, budget=12, **common)
    assert len(run.trials) == 12
    assert not old_times & {trial["seconds"] for trial in run.trials}
    report = json.loads((new / "report.json").read_text())
    assert (report["from"]["source"], report["schedules_measured"]) == (str(old), 12)
    assert report["from"]["correlation"] is not None
    assert "Started from" in (new / "report.txt").read_text()

import json
from dataclasses import replace

import pytest

from dse.core.schedule import Schedule, Step
from dse.core.structure import Edge, Op
from dse.errors import InputError
from dse.findings.likeness import outline, restaged
from dse.model.timeline.platform import Platform
from dse.records.source import open_source
from dse.report.compare import render_comparison
from dse.space.generated import GeneratedSpace
from tests import structures
from tests.report.awkward import awkward_run
from tests.report.records import before, fail, planted, renamed, run


def compared(**records):
    return json.loads(render_comparison(list(records.items()), "json"))


def best_of(record):
    return min(range(len(record.trials)), key=lambda index: record.trials[index].seconds)


def simulated(record):
    environment = {"platform": Platform().to_json()}
    record.header = replace(record.header, backend="sim", environment=environment)
    return record


def staged(count=60, seed=0):
    direct = structures.spmv()
    ops = (*direct.ops, Op("to_host", "copy", staging=True))
    edges = [edge for edge in direct.edges if edge.before != "pack"]
    edges += [Edge("pack", "to_host", "copied"), Edge("to_host", "post_send", "sent")]
    record = run(count, structure=replace(direct, ops=ops, edges=tuple(edges)), seed=seed)
    record.header = replace(record.header, staging="all")
    return record


def test_a_rule_that_holds_stands_apart_from_one_that_flips():
    def other(schedule):
        return planted(schedule) + 16 * before(schedule, "post_recv", "post_send")

    records = {"small": run(), "large": run(micros=other)}
    data = compared(**records)
    verdicts = {
        (rule["conditions"][0], rule["verdict"])
        for rule in data["rules"]
        if rule["class"] == "DECISION"
    }
    assert verdicts >= {
        ("launch y_local before post_send", "holds"),
        ("call post_recv before post_send", "flips"),
    }
    assert [loss["source"] for loss in data["losses"]] == ["timed", "timed"]
    assert [loss["loss"] for loss in data["losses"]] == pytest.approx([0.074, 0.08], abs=0.015)
    text = render_comparison(list(records.items()))
    assert text.index("Rules that flip") < text.rindex("call post_recv before post_send")
    assert "| A | B |" in render_comparison(list(records.items()), "markdown")


def test_noise_flips_nothing():
    data = compared(clear=run(), noisy=run(micros=lambda _: 100, noise=0.05))
    assert {rule["verdict"] for rule in data["rules"]} == {"fades"}


def test_a_schedule_that_the_other_run_lacks_is_predicted_and_labelled_so():
    records = [("one", simulated(run(6, seed=1))), ("two", simulated(run(6, seed=2)))]
    assert compared(**dict(records))["losses"][0]["source"] == "predicted"
    assert "Predicted: that run did not time the schedule" in render_comparison(records)


def test_a_schedule_that_was_wrong_in_the_other_run_gets_no_time():
    first = run(6)
    loss = compared(one=first, two=fail(run(6), best_of(first), "wrong"))["losses"][0]
    assert (loss["seconds"], loss["reason"]) == (None, "its status there is wrong")


@pytest.mark.slow
def test_a_staged_run_is_matched_with_a_direct_one_on_the_shared_ops():
    direct, copying = simulated(run()), simulated(staged())
    best = direct.trials[best_of(direct)]
    twin = restaged(best.schedule, copying.header)
    shared = set(direct.header.structure.op_names)
    assert GeneratedSpace(copying.header.structure, 2).path(twin) is not None
    assert outline(twin, shared) == outline(best.schedule, shared)
    copying.trials[-1] = replace(best, schedule=twin, seconds=0.9 * best.seconds)

    data = compared(direct=direct, staged=copying)
    assert data["unshared_ops"] == ["to_host"]
    assert (data["losses"][0]["source"], data["losses"][0]["trial"]) == ("matched", 59)
    assert data["losses"][1]["loss"] is not None
    holding = [rule["conditions"] for rule in data["rules"] if rule["verdict"] == "holds"]
    assert ["launch y_local before post_send"] in holding


SPMV = structures.spmv()


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (structures.halo(1), "one is a run of spmv, and two of halo"),
        (renamed(SPMV, {"pack": "gather"}), "only one has the op pack; only two has the op gather"),
        (
            replace(SPMV, ops=(replace(SPMV.ops[0], kind="host"), *SPMV.ops[1:])),
            "pack is a kernel op in one, and a host op in two",
        ),
        (
            replace(SPMV, edges=(*SPMV.edges, Edge("y_local", "y_remote", "shared"))),
            "y_local must come before y_remote in two, but not in one",
        ),
    ],
)
def test_different_programs_are_refused_with_the_difference(other, words):
    with pytest.raises(InputError, match=f"one and two are different programs: {words}"):
        compared(one=run(2), two=run(2, lambda _: 100, other))


THEIRS = dict(zip(SPMV.op_names, "abcdefgh", strict=True))


def as_table(record):
    """With other names, a start marker and no word of MPI."""
    kinds = {THEIRS[op.name]: "kernel" if op.on_stream else "host" for op in SPMV.ops}
    edges = [(THEIRS[edge.before], THEIRS[edge.after]) for edge in record.header.structure.edges]
    ops = [Op("start", "host"), *(Op(*pair) for pair in kinds.items())]
    structure = structures.build("table", ops, [*edges, *(("start", name) for name in kinds)])
    for index, trial in enumerate(record.trials):
        steps = [step._replace(op=THEIRS.get(step.op)) for step in trial.schedule.steps]
        record.trials[index] = replace(trial, schedule=Schedule.of([Step.run("start"), *steps]))
    record.header = replace(
        record.header,
        structure=replace(structure, observed=True),
        backend="replay",
        candidates=tuple(trial.schedule for trial in record.trials),
    )
    return record


def test_a_table_with_other_names_is_matched_by_the_shape_of_its_graph():
    records = {"table": as_table(run()), "direct": simulated(run()), "staged": simulated(staged())}
    data = compared(**records)
    assert data["runs"][0]["renamed_ops"] == {theirs: ours for ours, theirs in THEIRS.items()}
    assert (data["losses"][0]["source"], data["losses"][0]["loss"]) == ("timed", 0)
    holding = [rule["conditions"] for rule in data["rules"] if rule["verdict"] == "holds"]
    assert ["launch y_local before post_send"] in holding
    text = render_comparison([("staged", simulated(staged(3))), ("table", as_table(run(3)))])
    assert "place in the graph: a is pack, b is post_send" in " ".join(text.split())


def test_a_table_of_another_shape_is_refused():
    other = replace(SPMV, edges=(*SPMV.edges, Edge("y_local", "y_remote", "shared")))
    with pytest.raises(InputError, match="only table has the ops a, b, c"):
        compared(one=run(2), table=as_table(run(2, structure=other)))


def test_too_little_to_compare_is_refused():
    with pytest.raises(InputError, match="two or more"):
        compared(one=run(2))
    with pytest.raises(InputError, match="empty has no timed schedule"):
        compared(one=run(2), empty=run(0))


def test_names_stay_text():
    records = [("<b>one</b>", awkward_run()), ("x" * 200, awkward_run())]
    assert "<" not in render_comparison(records, "markdown").replace("\\<", "")
    assert max(map(len, render_comparison(records).splitlines())) <= 80


@pytest.mark.slow
def test_the_best_for_150000_rows_is_12_percent_off_at_15000(data_dir):
    tables = {n: open_source(data_dir / "tenzing" / f"spmv-{n}.csv") for n in ("15000", "150000")}
    text = " ".join(render_comparison(list(tables.items())).split())
    assert "the best schedule of 150000 is 12% off the best of 15000 (recorded" in text

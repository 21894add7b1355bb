import random
from dataclasses import replace

import numpy as np
import pytest

from dse.core.record import Header, Record
from dse.core.schedule import Schedule, Step
from dse.core.structure import Op
from dse.errors import InputError
from dse.measure.sim import SimBench, choose_platform
from dse.model.timeline.calibrate import fit_platform
from dse.model.timeline.explain import timeline_on
from dse.model.timeline.matching import in_terms_of
from dse.model.timeline.platform import Platform
from dse.model.timeline.platform_file import from_json
from dse.model.timeline.ranks import Ranks
from dse.programs.spmv import spmv
from dse.records.observed import observed_structure
from dse.records.source import read_source
from dse.space.base import all_schedules
from dse.space.encoding import arrange
from dse.space.generated import GeneratedSpace
from tests import structures
from tests.plans import structure_of
from tests.rulebook.records import grouped_halo, spmv_sample, spmv_schedules

SPMV, TUNED = structures.spmv(), structures.tuned()
SCALED = """
[ops.transform]
seconds = 1e-4
scale.variant = { warp = 0.5 }
scale.block = { 64 = 3, 256 = 1.5 }
"""


def read(tmp_path, text, structure=TUNED, encoding="utf-8"):
    path = tmp_path / "node.toml"
    path.write_bytes(text.encode(encoding))
    return choose_platform(structure, path)


def misses(structure, platform, trials):
    bench = SimBench(structure, platform, 0)
    return np.array([bench.seconds(trial.schedule) / trial.seconds - 1 for trial in trials])


def rms(values):
    return np.sqrt(np.mean(values**2))


def test_noise_follows_the_seed_and_the_schedule_alone():
    platform, schedules = Platform(settings={"noise": 0.02}), spmv_sample(300, 0)
    trials = list(map(SimBench(SPMV, platform, 1).measure, schedules))
    assert list(map(SimBench(SPMV, platform, 1).measure, schedules[::-1])) == trials[::-1]
    assert SimBench(SPMV, platform, 2).measure(schedules[0]) != trials[0]
    assert rms(misses(SPMV, platform, trials)) == pytest.approx(0.02, rel=0.15)


@pytest.mark.parametrize(
    ("op", "seconds"),
    [
        (Op("a", "kernel", flops=4e3, bytes=1e3), 4.0),
        (Op("a", "kernel", flops=1e3, bytes=1e3), 2.0),
        (Op("a", "copy", bytes=1e3), 10.0),
        (Op("a", "host", bytes=1e3), 20.0),
    ],
)
def test_ops_that_a_platform_does_not_name_are_timed_by_its_rates(op, seconds):
    rates = {"flop_rate": 1e3, "memory_bandwidth": 500, "copy_bandwidth": 100, "host_bandwidth": 50}
    structure = structures.build("one", [op])
    bench = SimBench(structure, Platform(settings=rates), 0)
    assert bench.seconds(arrange(GeneratedSpace(structure, 1))) == pytest.approx(seconds, rel=1e-4)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252"])
def test_a_file_scales_an_op_by_choices_and_parameters(tmp_path, encoding):
    platform = read(tmp_path, ("# µs\n" + SCALED).replace("\n", "\r\n"), encoding=encoding)
    bench, space = SimBench(TUNED, platform, 0), GeneratedSpace(TUNED, 1)
    usual, warp, small = (
        bench.seconds(arrange(space, made)) for made in ({}, {"variant": "warp"}, {"block": 64})
    )
    assert (warp - usual, small - usual) == pytest.approx((-5e-5, 2e-4))


def test_an_entry_for_a_group_times_its_members(tmp_path):
    structure = grouped_halo(3)
    text = "[ops.pack]\nseconds = 1\n[ops.pack_0]\nseconds = 5"
    bench = SimBench(structure, read(tmp_path, text, structure), 0)
    assert bench.seconds(arrange(GeneratedSpace(structure, 1))) == pytest.approx(7, rel=1e-3)


def test_a_platform_survives_json(tmp_path):
    platform = read(tmp_path, 'description = "a \\"µ\\" node"\nlaunch = 4e-6\n' + SCALED)
    assert from_json(platform.to_json()) == platform


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "is empty"),
        ("lanch = 1e-6", "Did you mean 'launch'"),
        ("launch = '3 us'", "launch must be a number"),
        ("launch = true", "launch must be a number"),
        ("launch = -1", "from 0 to"),
        ("launch = nan", "not nan"),
        ("launch = 1" + "0" * 400, "from 0 to"),
        ("memory_bandwidth = 0", "from 1 to"),
        ("fairness = 2", "from 0 to 1,"),
        ("launch = 3,5", "is not a platform file"),
        ("description = 3", "text in quotes"),
        ("ops = 3", "must be a table"),
        ("[ops.transfrom]\nseconds = 1", "Did you mean 'transform'"),
        ("program = 'tuned'\n[ops.transfrom]\nseconds = 1", "Did you mean 'transform'"),
        ("[ops.transform]\nsecond = 1", "Did you mean 'seconds'"),
        ("[ops.transform.scale.blok]\n64 = 2", "Did you mean 'block'"),
        ("[ops.transform.scale.variant]\nwrap = 2", "Did you mean 'warp'"),
        ("[ops.store.scale.block]\n64 = 2", "no choice or parameter of store"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, text, message):
    with pytest.raises(InputError, match=f"node.toml.*{message}"):
        read(tmp_path, text)


def test_a_platform_for_another_program_keeps_its_general_settings(tmp_path):
    platform = read(tmp_path, "program = 'spmv'\nlaunch = 1.0\n[ops.pack]\nseconds = 9")
    assert (platform["launch"], platform.ops) == (1.0, {})
    assert "without its times for the ops of spmv" in platform.description


def test_the_default_platform_goes_by_the_program_and_its_size():
    for rows, table in ((10_000, "spmv-15000.csv"), (120_000, "spmv-150000.csv")):
        assert table in choose_platform(structure_of(spmv, 4, {"rows": rows}), None).description
    assert choose_platform(TUNED, None) == Platform()
    assert choose_platform(replace(TUNED, name="spmv"), None) == Platform()


def test_the_shipped_platform_predicts_the_whole_table(data_dir):
    structure = structure_of(spmv, 4, {})
    record = in_terms_of(structure, read_source(data_dir / "tenzing/spmv-150000.csv").record)
    assert rms(misses(structure, choose_platform(structure, None), record.trials)) < 0.015


def test_a_table_with_other_names_is_matched_by_its_graph_and_fitted():
    truth = SimBench(SPMV, choose_platform(SPMV, None), 0)
    names = dict(zip(SPMV.op_names, "qwertyui", strict=True))
    trials = []
    for trial in map(truth.measure, spmv_sample(60, 0)):
        steps = [step._replace(op=step.op and names[step.op]) for step in trial.schedule.steps]
        schedule = Schedule.of([Step.run("first"), *steps, Step.run("last")])
        trials.append(replace(trial, schedule=schedule))
    observed = observed_structure("table", [trial.schedule for trial in trials])
    record = Record(Header(observed, "replay", 2), trials)
    unseen = list(map(truth.measure, spmv_schedules()[::10]))
    assert rms(misses(SPMV, choose_platform(SPMV, record), unseen)) < 0.025
    end = max(
        span.end
        for span in timeline_on(
            Ranks(record.header.structure, fit_platform(record)), trials[0].schedule
        )
    )
    assert end == pytest.approx(trials[0].seconds, rel=0.04)
    with pytest.raises(InputError, match="has no op named 'load'"):
        choose_platform(TUNED, record)


def test_a_fit_learns_what_choices_and_parameters_do(tmp_path):
    truth = SimBench(TUNED, read(tmp_path, SCALED), 0)
    trials = list(map(truth.measure, all_schedules(GeneratedSpace(TUNED, 2))))
    record = Record(Header(TUNED, "sim", 2), random.Random(0).sample(trials, len(trials) * 3 // 4))
    assert rms(misses(TUNED, choose_platform(TUNED, record), trials)) < 0.03


def test_a_record_with_no_times_is_refused():
    with pytest.raises(InputError, match="no timed schedule"):
        choose_platform(SPMV, Record(Header(SPMV, "cpu", 2)))

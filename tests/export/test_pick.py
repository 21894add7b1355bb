"""Which trial is exported, and which are refused."""

import json
import sys
from dataclasses import replace

import pytest

import dse
from dse import InputError
from dse.core.trial import Retime, Trial
from dse.export import FORMATS, export
from dse.export.pick import pick
from dse.records.reader import read_folder
from dse.records.source import read_source
from tests import jobs, structures
from tests.export import records


@pytest.fixture
def record():
    return records.drawn(structures.spmv(), 4)


def spoil(record, index, status):
    record.trials[index] = Trial(record.trials[index].schedule, status, message="It was NaN.")


def test_the_default_is_the_best_trial_that_is_ok(record):
    spoil(record, 0, "wrong")
    text = export(record, "python")
    assert "# Trial 1 of" in text
    assert "2.0 us an iteration, measured on the cpu backend" in text
    assert "// Trial 3 of" in export(record, "CUDA", 3)


def test_the_play_off_decides(record):
    for trial, seconds in ((0, 5e-6), (2, 4e-6)):
        record.retimes.append(Retime(trial, "final", seconds, (seconds,) * 8, after=4))
    assert "# Trial 2 of" in export(record, "python")
    assert "Time: 4.0 us" in export(record, "python")
    assert "Time: 5.0 us" in export(record, "python", 0)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    ("status", "words"),
    [("wrong", "gave a wrong answer"), ("failed", "failed"), ("timeout", "timed out")],
)
def test_a_trial_that_is_not_ok_is_refused(record, format, status, words):
    spoil(record, 2, status)
    with pytest.raises(InputError, match=f"Trial 2 {words}, so it is not exported. It was NaN."):
        export(record, format, 2)


@pytest.mark.parametrize("trial", [-1, 4, 10**30, True, 1.5])
def test_a_number_out_of_range_is_refused(record, trial):
    with pytest.raises(InputError, match=f"no trial {trial!r}. The trials are .* 0 to 3"):
        export(record, "python", trial)


def test_a_record_with_nothing_ok_is_refused(record):
    for index in range(4):
        spoil(record, index, "failed")
    for empty, trial in ((record, None), (replace(record, trials=[]), 0)):
        with pytest.raises(InputError, match="nothing to export"):
            export(empty, "python", trial)


def test_a_schedule_that_lost_a_sync_is_refused(record):
    schedule = record.trials[0].schedule
    steps = tuple(step for step in schedule.steps if step.kind != "host_wait")
    record.trials[0] = replace(record.trials[0], schedule=schedule._replace(steps=steps))
    with pytest.raises(InputError, match=r"Trial 0 is not safe.*may start before"):
        export(record, "cuda")


@pytest.mark.slow
def test_schedules_are_found_by_name(tmp_path):
    found = dse.explore("spmv", backend="sim", budget=60, out=tmp_path, settings={"rows": 3000})
    edits = json.loads((tmp_path / "report.json").read_text())["edits"]
    record = read_folder(found.path).record
    wanted = {"written": 0, " Baseline": record.baseline, "edited": edits[-1]["trial"]}
    wanted |= {f"edit{number}": edit["trial"] for number, edit in enumerate(edits, 1)}
    assert {name: pick(record, name).index for name in wanted} == wanted
    with pytest.raises(InputError, match=f"no edit 9: the report gives {len(edits)}"):
        pick(record, "edit9")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("basline", "Did you mean 'baseline'"),
        ("edit0", "no trial named 'edit0'"),
        ("baseline", "no baseline schedule, since the program's own was not timed"),
    ],
)
def test_a_name_that_stands_for_no_schedule_is_refused(record, name, words):
    with pytest.raises(InputError, match=words):
        export(record, "cuda", name)


def test_an_unknown_format_is_refused(record):
    with pytest.raises(InputError, match="Did you mean 'python'"):
        export(record, "pyhton")


def test_a_recorded_table_is_exported(data_dir):
    record = read_source(min((data_dir / "tenzing").glob("*.csv*"))).record
    text = export(record, "python")
    compile(text, "exported", "exec")
    assert "recorded, on the replay backend" in text
    assert all(f'ops["{name}"]()' in text for name in record.header.structure.op_names)


def test_neither_cupy_nor_mpi_is_loaded():
    script = (
        "import sys; sys.modules.update(cupy=None, mpi4py=None)\n"
        "from dse.core.record import *; from dse.core.schedule import *\n"
        "from dse.core.structure import Op; from dse.export import export\n"
        "header = Header(Structure('one', (Op('a', 'host'),), ()), 'cpu', 1)\n"
        "record = Record(header, [Trial(Schedule.of([Step.run('a')]), seconds=1.0)])\n"
        "print(export(record, 'python'), export(record, 'cuda'))"
    )
    assert "run_a(user);" in jobs.run([sys.executable, "-c", script]).stdout

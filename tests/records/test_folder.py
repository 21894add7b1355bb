import errno
import fcntl
import json
import os
import random
import socket
from contextlib import closing
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dse.core.journal import Crash, End, Interrupt, Part
from dse.core.record import Header
from dse.core.spans import Span
from dse.core.structure import Edge
from dse.core.trial import Attempt, Proposal, Retime, Trial
from dse.errors import InputError
from dse.exploration.faults.recovery import recover
from dse.records import codec
from dse.records.reader import read_folder
from dse.records.writer import Journal, WriteFailedError
from dse.space.base import draw
from dse.space.generated import GeneratedSpace
from tests import structures
from tests.exploration.runs import snapshot
from tests.jobs import ROOT

HEADER = Header(
    structures.tuned(),
    "cpu",
    streams=2,
    ranks=2,
    settings={"rows": 10},
    fingerprint={"setting rows": "a", "input data": "b"},
    environment={"hosts": ["n1"]},
)


def some_trials(count):
    space, rng = GeneratedSpace(HEADER.structure, 2), random.Random(0)
    return [Trial(draw(space, rng), "ok", 1e-3 + i, (1e-3 + i, 2.0)) for i in range(count)]


def write(folder, *entries):
    with closing(Journal(folder, HEADER)) as journal:
        journal.append(*entries)


def write_raw(folder, *lines):
    write(folder)
    with (folder / "trials.jsonl").open("a") as file:
        file.writelines(f"{json.dumps(line)}\n" for line in lines)


@settings(max_examples=25)
@given(structures.programs(), st.randoms(use_true_random=False))
def test_headers_and_trials_survive_json(program, rng):
    structure, streams = program
    schedules = tuple(draw(GeneratedSpace(structure, streams), rng) for _ in range(3))
    header = replace(HEADER, structure=structure, candidates=schedules)
    assert codec.header_from_json(json.loads(json.dumps(codec.header_to_json(header)))) == header
    trial = Trial(schedules[0], "wrong", message="µ\n", notes={"stated": 1.5}, group=2, part=1)
    assert codec.entry_from_json(json.loads(json.dumps(codec.entry_to_json(trial)))) == trial


def test_a_journal_cut_at_any_byte_keeps_its_whole_lines_and_can_grow(tmp_path):
    first, second, third = some_trials(3)
    write(tmp_path, first, second)
    path = tmp_path / "trials.jsonl"
    data = path.read_bytes()
    start = data.index(b"\n") + 1
    for cut in [*range(start - 2, len(data), 23), start - 1, start, len(data) - 1]:
        path.write_bytes(data[:cut] + b"\0" * (cut % 2 and cut > start and cut < len(data) - 1))
        kept = [first] * (cut >= start - 1) + [second] * (cut >= len(data) - 1)
        assert read_folder(tmp_path).record.trials == kept
        write(tmp_path, third)
        assert read_folder(tmp_path).record.trials == [*kept, third]


def test_damage_before_the_last_line_is_named_and_left_alone(tmp_path):
    write(tmp_path, *some_trials(3))
    path = tmp_path / "trials.jsonl"
    lines = path.read_text().splitlines(keepends=True)
    path.write_text(lines[0] + lines[1][:30] + "\n" + lines[2])
    before = snapshot(tmp_path)
    with pytest.raises(InputError, match=r"trials\.jsonl, line 2, is damaged"):
        Journal(tmp_path, HEADER)
    assert snapshot(tmp_path) == before


def test_unknown_kinds_and_fields_are_kept_and_skipped(tmp_path):
    (trial,) = some_trials(1)
    retime = Retime(0, "drift", 1.0, (1.0,), after=1)
    write_raw(tmp_path, {"kind": "weather"}, codec.entry_to_json(trial) | {"mood": 1})
    write(tmp_path, retime)
    record = read_folder(tmp_path).record
    assert (record.trials, record.retimes) == ([trial], [retime])
    assert record.entries == []
    assert "weather" in (tmp_path / "trials.jsonl").read_text()


@pytest.mark.parametrize("span", [{"lane": "host"}, "text", {"start": "0"}, {"end": float("nan")}])
def test_a_damaged_trace_is_named_by_its_line(tmp_path, span):
    if isinstance(span, dict) and "lane" not in span:
        span = Span("host", "a", 0, 1, 0)._asdict() | span
    write(tmp_path, *some_trials(1))
    write_raw(tmp_path, {"kind": "trace", "trial": 0, "spans": [span]})
    with pytest.raises(InputError, match="line 2, is damaged"):
        read_folder(tmp_path)


@pytest.mark.parametrize(
    "place", ["name", "ops", "decisions", "observed", "ops when", "edges when"]
)
def test_a_header_that_lacks_a_key_of_the_program_names_it(tmp_path, place):
    data = json.loads((ROOT / "tests/fixtures/format-1/run.json").read_text())
    *within, key = place.split()
    del (data[within[0]][0] if within else data)[key]
    (tmp_path / "run.json").write_text(json.dumps(data))
    with pytest.raises(InputError, match=f"is damaged .'{key}' is missing"):
        read_folder(tmp_path)


def test_every_line_of_a_released_run_is_read_and_written_back_alike():
    for line in (ROOT / "tests/fixtures/format-1/trials.jsonl").read_text().splitlines():
        stored = json.loads(line)
        again = json.loads(json.dumps(codec.entry_to_json(codec.entry_from_json(stored))))
        assert {key: again[key] for key in stored} == stored


def test_a_full_disk_leaves_no_part_of_a_line(tmp_path, monkeypatch):
    first, second = some_trials(2)
    real_write = os.write

    def cramped(file, data):
        real_write(file, data[:10])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with closing(Journal(tmp_path, HEADER)) as journal:
        journal.append(first)
        with monkeypatch.context() as patch:
            patch.setattr(os, "write", cramped)
            with pytest.raises(WriteFailedError, match="No space left"):
                journal.append(second)
        assert journal.record.trials == [first]
        journal.append(second)
    assert read_folder(tmp_path).record.trials == [first, second]


STRUCTURE = HEADER.structure
FIRST, LAST = STRUCTURE.ops[0].name, STRUCTURE.ops[-1].name


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"backend": "cuda"}, "the backend was cpu and is now cuda"),
        ({"streams": 3}, "the stream count was 2 and is now 3"),
        ({"ranks": 4}, "the rank count was 2 and is now 4"),
        ({"fingerprint": {"setting rows": "a", "input data": "c"}}, "the input data changed"),
        (
            {"settings": {"rows": 20}, "fingerprint": {"setting rows": "c", "input data": "c"}},
            "the setting rows was 10 and is now 20",
        ),
        ({"structure": replace(STRUCTURE, name="other")}, "and is now other"),
        ({"structure": replace(STRUCTURE, decisions=())}, "the values of .* changed"),
        (
            {"structure": replace(STRUCTURE, edges=(*STRUCTURE.edges, Edge(LAST, FIRST, "")))},
            f"the edge from {LAST} to {FIRST} is new",
        ),
    ],
)
def test_a_changed_run_is_refused_by_name_and_left_untouched(tmp_path, change, named):
    write(tmp_path, *some_trials(1))
    with (tmp_path / "trials.jsonl").open("a") as file:
        file.write('{"kind": "tri')
    before = snapshot(tmp_path)
    with pytest.raises(InputError, match=named):
        Journal(tmp_path, replace(HEADER, **change))
    assert snapshot(tmp_path) == before


def test_moved_lines_and_other_hosts_do_not_stop_a_resume(tmp_path):
    write(tmp_path, *some_trials(1))
    ops = tuple(replace(op, source="elsewhere.py:1") for op in STRUCTURE.ops)
    moved = replace(HEADER, structure=replace(STRUCTURE, ops=ops), environment={}, seed=5)
    with closing(Journal(tmp_path, moved)) as journal:
        assert len(journal.record.trials) == 1


def test_without_file_locks_a_live_writer_is_told_from_a_dead_one(tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "not implemented")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    write(tmp_path, Part(socket.gethostname(), 2**30))
    write(tmp_path, Part(socket.gethostname(), os.getpid(), part=1))
    with pytest.raises(WriteFailedError, match=f"process {os.getpid()} on"):
        Journal(tmp_path, HEADER)


@pytest.mark.parametrize(
    ("notes", "skipped"),
    [
        ([], True),
        ([Interrupt()], False),
        ([End("stopped", part=1)], False),
        ([Crash(3, "elsewhere", part=1)], False),
        ([Crash(0, "here", part=1)], True),
    ],
)
def test_only_a_schedule_that_crashed_the_job_twice_is_skipped(tmp_path, notes, skipped):
    schedule = some_trials(1)[0].schedule
    proposal = Proposal(schedule, "holdout", {"stated": 2.0})
    write(tmp_path, Attempt(proposal, 0, 0), Attempt(proposal, 0, 1), *notes)
    again, given_up = recover(read_folder(tmp_path))
    assert [len(again), len(given_up)] == [not skipped, skipped]
    (either,) = again + given_up
    assert (either.schedule, either.purpose, either.notes) == (schedule, "holdout", {"stated": 2.0})


@pytest.mark.parametrize("name", ["report.txt", "report.json", "report.html"])
def test_a_run_never_replaces_a_report_that_dse_did_not_write(tmp_path, name):
    (tmp_path / name).write_text('{\n  "program": "my notes"}')
    before = snapshot(tmp_path)
    with pytest.raises(InputError, match=f"{name}, which dse did not write"):
        Journal(tmp_path, HEADER)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("damaged", ['{"format": 1, "na', "", "[]", None])
def test_the_trials_of_a_damaged_header_are_saved_as_its_message_says(tmp_path, damaged):
    run, other, trials = tmp_path / "run", tmp_path / "other", some_trials(2)
    write(run, *trials)
    (run / "run.json").unlink()
    if damaged is not None:
        (run / "run.json").write_text(damaged)
    for opening in (read_folder, write):
        with pytest.raises(InputError, match=r"safe in .*trials\.jsonl.*another --out, and copy"):
            opening(run)
    write(other)
    (other / "run.json").replace(run / "run.json")
    assert read_folder(run).record.trials == trials

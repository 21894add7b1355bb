import gzip
import json
from itertools import count

import pytest

import dse
from dse.errors import InputError
from dse.records.source import read_source
from tests.records.tunings import cache, entries, result, stopped_cache, t4

ENTRIES = list(entries())
FIRST = ENTRIES[0]


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "tuning.json"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_source(path)

    return read


def outcomes(source):
    return {t.schedule: (t.status, t.seconds, t.error) for t in source.record.trials}


def test_a_cache_is_one_kernel_with_parameters(read):
    record, rows, warnings = read(cache())
    assert [row.decisions["block_size_x"] for row in rows] == [e["block_size_x"] for e in ENTRIES]
    assert [(d.name, d.values, d.ordered) for d in record.header.structure.decisions] == [
        ("block_size_x", (32, 64, 128, 256), True),
        ("layout", ("col", "row"), False),
        ("tile", (1, 2, 4), True),
    ]
    assert record.header.structure.complete() == {"block_size_x": 32, "tile": 1, "layout": "col"}
    assert record.trials[0].seconds == pytest.approx(1.0032e-3)
    assert record.trials[0].error == pytest.approx(1.0032e-5)
    [failed] = [trial for trial in record.trials if trial.status != "ok"]
    assert (failed.seconds, failed.message) == (None, "recorded as CompilationFailedConfig")
    assert record.header.candidates == rows
    assert "recorded" in record.header.provenance and "Test GPU" in record.header.provenance
    assert not warnings


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(cache().encode()),
        cache().replace("\n", "\r\n").encode(),
        cache().encode("utf-8-sig"),
        json.dumps(json.loads(cache()), sort_keys=True, indent=2),
        cache(objective=["Time"]),
        cache(objective=["energy", "time"]),
        cache([entry | {"GFLOP/s": 5.0} for entry in ENTRIES], objective="GFLOP/s"),
        cache().replace('"time"', '"Time"'),
        t4().replace('"name": "time"', '"name": "Time"').replace('"correct"', '"Correct"'),
        t4().replace('"objectives": ["time"]', '"objectives": ["GFLOP/s"]'),
        cache(ENTRIES[::-1]),
        stopped_cache(),
        stopped_cache() + "\n}\n}\n",
        stopped_cache() + "\0" * 100,
        t4(),
        gzip.compress(t4(indent=2).encode()),
        t4([result(entry, "ms") for entry in ENTRIES], None),
        t4([result(entry, "ms", "wall") for entry in ENTRIES], "seconds"),
        t4()[:-10],
        json.dumps(json.loads(t4()), sort_keys=True),
        json.dumps(json.loads(cache(), parse_int=float)),
        json.dumps(json.loads(t4(), parse_int=str, parse_float=str)),
    ],
    ids=count(),
)
def test_every_form_gives_the_same_trials(read, content):
    source, clean = read(content), read(cache())
    assert outcomes(source) == outcomes(clean)
    assert source.record.header.structure == clean.record.header.structure
    assert not source.warnings


@pytest.mark.parametrize(
    "write", [cache, lambda listed: t4(list(map(result, listed)), indent=1)], ids=["cache", "t4"]
)
def test_a_file_cut_anywhere_keeps_its_whole_entries(read, write):
    text = write(ENTRIES[:3])
    two, three = (
        next(i for i, (a, b) in enumerate(zip(write(ENTRIES[:n]), write(ENTRIES))) if a != b)  # noqa: B905
        for n in (2, 3)
    )
    for end in range(two, len(text)):
        source = read(text[:end])
        assert len(source.rows) == (2 if end < three else 3)
        assert bool(source.warnings) == (end < three and bool(text[two:end].strip(", \n")))


def test_damage_between_entries_is_not_taken_for_a_stop(read):
    lines = stopped_cache().splitlines()
    lines[-3] = lines[-3][:40]
    with pytest.raises(InputError, match=f"line {len(lines) - 2}: the JSON is damaged"):
        read("\n".join(lines))


@pytest.mark.parametrize(
    "failure",
    [
        {"time": "RuntimeFailedConfig"},
        {"time": "InvalidConfig"},
        {"__error__": "RuntimeFailedConfig"},
        {"GFLOP/s": "RuntimeFailedConfig"},
        {"time": 1e20},
        {"time": float("nan")},
        {"time": None},
        {"time": 0},
    ],
)
def test_each_mark_of_a_failure(read, failure):
    entry = {"block_size_x": 8, "tile": 1, "layout": "row"} | failure
    trials = read(cache([entry, FIRST])).record.trials
    assert [(t.status, t.seconds is None) for t in trials] == [("failed", True), ("ok", False)]


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"invalidity": "runtime"}, "failed"),
        ({"invalidity": "constraints"}, "failed"),
        ({"invalidity": "timeout"}, "timeout"),
        ({"invalidity": "correctness"}, "wrong"),
        ({"correctness": 0}, "wrong"),
    ],
)
def test_an_invalid_result_has_no_time_even_if_one_is_stored(read, change, status):
    [trial] = read(t4([result(FIRST) | change])).record.trials
    assert (trial.status, trial.seconds) == (status, None)


@pytest.mark.parametrize(
    ("unit", "scale"),
    [("Seconds", 1), ("milliseconds", 1e-3), ("microseconds", 1e-6), ("µs", 1e-6), ("ns", 1e-9)],
)
def test_units(read, unit, scale):
    bare = {key: value for key, value in result(FIRST).items() if key != "measurements"}
    for each in (result(FIRST), bare):
        [trial] = read(t4([each], unit)).record.trials
        assert trial.seconds == pytest.approx(FIRST["time"] * scale)


def test_a_result_that_measures_only_throughput_is_timed_by_its_runtimes(read):
    measured = {"measurements": [{"name": "GFLOP/s", "value": 900.0}], "objectives": ["GFLOP/s"]}
    [trial] = read(t4([result(FIRST) | measured])).record.trials
    assert trial.seconds == pytest.approx(FIRST["time"] * 1e-3)


def test_repeats_make_one_trial_and_keep_their_rows(read):
    times = [1.0, "RuntimeFailedConfig", 9.0, 2.0]
    record, rows, _ = read(t4([result(FIRST | {"time": time}) for time in times]))
    assert [trial.seconds for trial in record.trials] == [2e-3]
    assert len(rows) == 4


def test_lists_and_mixed_values_are_categories(read):
    parameters = {"shape": [[2, 4], [4, 2]], "unroll": [None, 2]}
    listed = [
        {"shape": s, "unroll": u, "time": 1} for s, u in zip(*parameters.values(), strict=True)
    ]
    decisions = read(cache(listed, parameters)).record.header.structure.decisions
    assert [(d.values, d.ordered) for d in decisions] == [
        (("[2, 4]", "[4, 2]"), False),
        (("null", 2), False),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (cache([FIRST]).replace('"time"', '"energy"'), "holds 'energy', 'times' but no time"),
        (t4([result(FIRST | {"times": []}, "J", "energy")]), "holds 'energy' but no time"),
        ('{"Metadata": {"KttVersion": "2.1.0"}, "Results": []}', "KTT's own format.*write T4"),
        (t4([result(FIRST) | {"invalidity": "fine"}]), "its invalidity is 'fine'"),
        (t4(timeunit=None), "has no unit"),
        (t4(timeunit="cycles"), "'cycles' is not a unit of time"),
        (stopped_cache([]), "no whole entry"),
        (t4([]), "no whole entry"),
        (cache([FIRST, {"time": 1.0}]), "entry 2: it lacks 'block_size_x'"),
        (cache([FIRST | {"time": "1,5"}]), "must be a plain number"),
        ("# A100\n" + cache(), "line 1: the JSON is damaged"),
        (t4([3]), "entry 1: it is malformed"),
        (t4([result(FIRST), result(FIRST) | {"configuration": {}}]), "sets 'block_size_x'"),
        ('{"metadata": {"hardware": {}}}', "neither a Kernel Tuner cache nor a T4 file"),
    ],
    ids=count(),
)
def test_refusals_name_the_cause(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_a_replay_spends_budget_on_failures_and_outlives_its_file(tmp_path):
    path = tmp_path / "blur.json"
    path.write_text(cache())
    dse.explore(replay=path, budget=100, out=tmp_path / "run")
    path.unlink()
    run = dse.load(tmp_path / "run")
    assert sorted(row["status"] for row in run.trials) == ["failed"] + ["ok"] * (len(ENTRIES) - 1)
    assert run.best.decisions["block_size_x"] == 32
    assert "tile" in run.rules[0].conditions[0]


def test_a_replay_goes_on_through_a_row_of_failures(tmp_path):
    path = tmp_path / "blur.json"
    failed = [entry | {"time": "InvalidConfig"} for entry in ENTRIES[:-1]]
    path.write_text(cache([*failed, ENTRIES[-1] | {"time": FIRST["time"]}]))
    run = dse.explore(replay=path, strategy="exhaustive", budget=100, out=tmp_path / "run")
    assert [row["status"] for row in run.trials].index("ok") > 5
    assert len(run.trials) == len(ENTRIES)

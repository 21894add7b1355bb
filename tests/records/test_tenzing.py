import random
import re
from dataclasses import replace

import pytest

from dse.core.schedule import Schedule, Step
from dse.errors import InputError
from dse.records.source import read_source
from tests.inputs.samples import SAVED_AS, mutate, table_row, write


def op(name, stream=None):
    return {"name": name} if stream is None else {"name": name, "stream": stream}


def sync(kind, **numbers):
    return {"kind": kind, "name": "anon", **numbers}


def record(event, stream):
    return sync("CudaEventRecord", event=event, stream=stream)


def host_wait(event):
    return sync("CudaEventSync", event=event)


def drain(stream):
    return sync("StreamSync", stream=stream)


SERIAL = [op("go"), op("a", 3), op("b", 3), record(7, 3), host_wait(7), op("send")]
SPLIT = [op("go"), op("a", 0), op("b", 1), drain(0), drain(1), op("send")]
SWAPPED = [op("go"), op("b", 0), op("a", 0), drain(0), op("send")]
ROWS = [table_row(SERIAL, 5e-5), table_row(SPLIT, 4.25e-5, 1), table_row(SWAPPED, 6e-5, 2)]
TABLE = "".join(ROWS)


@pytest.fixture
def read(tmp_path):
    return lambda content: read_source(write(tmp_path, content, "t.csv"))


def edges(table):
    return {(edge.before, edge.after) for edge in table.record.header.structure.edges}


def test_rows_become_trials_and_a_structure(read):
    table = read(TABLE)
    header = table.record.header
    assert [trial.seconds for trial in table.record.trials] == [5e-5, 4.25e-5, 6e-5]
    assert table.record.trials[0].error == pytest.approx(5e-7 / 1.2816)
    assert table.rows[0].steps[2:5] == (Step.run("b", 0), Step.record(0, 0), Step.host_wait(0))
    assert [(o.name, o.kind) for o in header.structure.ops] == [
        ("go", "host"),
        ("a", "kernel"),
        ("b", "kernel"),
        ("send", "host"),
    ]
    assert edges(table) == {("go", "a"), ("go", "b"), ("a", "send"), ("b", "send")}
    assert (header.streams, header.strategy, header.structure.observed) == (2, None, True)
    assert header.provenance == "recorded, on the replay backend (Tenzing table t.csv)"
    assert table.warnings == ()


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([op("a", 0), op("b", 0)], {("a", "b")}),
        ([op("a", 0), op("b", 1)], set()),
        ([op("a", 0), op("h")], set()),
        ([op("a", 0), record(0, 0), op("b", 0), host_wait(0), op("h")], {("a", "b"), ("a", "h")}),
        ([op("a", 0), drain(0), op("b", 1)], {("a", "b")}),
        ([op("a", 0), sync("StreamWait", waiter=1, waitee=0), op("b", 1), op("h")], {("a", "b")}),
        ([op("a", 0), sync("StreamWait", waiter=1, waitee=0), drain(1), op("h")], {("a", "h")}),
        ([op("a", 0), record(0, 0), record(0, 1), host_wait(0), op("h")], set()),
    ],
)
def test_an_edge_means_complete_and_not_merely_launched(read, steps, expected):
    assert edges(read(table_row(steps))) == expected


def test_repeats_are_merged_whatever_their_numbering(read):
    again = [op("go"), op("a", 0), op("b", 0), drain(0), op("send")]
    table = read(TABLE + table_row(again, 9e-5) + table_row(again, 6e-5))
    assert [trial.seconds for trial in table.record.trials] == [6e-5, 4.25e-5, 6e-5]
    assert table.record.trials[0].error > 1e-5
    assert len(table.rows) == 5
    assert table.rows[0] == table.rows[4]


def test_the_header_ignores_row_order(read):
    def header(content):
        return replace(read(content).record.header, candidates=None)

    assert header("".join(reversed(ROWS))) == header(TABLE)


def quoted(delimiter):
    def quote(step):
        return '"' + step[0].replace('"', '""') + '"'

    return lambda text: re.sub(r"\{.*?\}", quote, text).replace("|", delimiter)


def with_decimal_commas(text):
    return re.sub(r"(\d)\.(\d)", r"\1,\2", text)


LAID_OUT = {
    "logs": lambda text: f'{{"major":0}}\n12 | starting\n4\n{text}done in 3.5 s\n{{"ok":1}}\n0\n',
    "titles": lambda text: "index|p1|p10|p50|p90|p99|stddev|steps\n" + text,
    "joined runs": lambda text: text.replace("\n", '\n{"opts":{"n":1}}\n\ufeff', 1),
    "padding": lambda text: text.replace("\n", "|||\n") + "||||\n",
    "framed": lambda text: re.sub("(?m)^(.+)$", r"|\1|", text).replace("|", " | "),
    "decimal commas": with_decimal_commas,
    "quoted": quoted("|"),
    "all quoted": lambda text: re.sub(r"(?<![^|\n])([-\d.e]+)\|", r'"\1"|', quoted("|")(text)),
    "commas": quoted(","),
    "semicolons": lambda text: with_decimal_commas(quoted(";")(text)),
    "tabs": lambda text: text.replace("|", "\t"),
}


@pytest.mark.parametrize("form", [*SAVED_AS, *LAID_OUT])
def test_every_form_gives_the_same_table(read, form):
    assert read((SAVED_AS | LAID_OUT)[form](TABLE)) == read(TABLE)


def test_names_are_kept_whatever_they_hold(read):
    names = ['a|b{"', "é}\\", "<b>,;", "end"]
    text = table_row([op(name) for name in names])
    assert read(text).rows[0].order == tuple(names)
    with pytest.raises(InputError, match="line 1: this row is not UTF-8"):
        read(text.encode("cp1252"))


@pytest.mark.parametrize("after", ["", "\n", "\nslurmstepd: error: JOB 1 CANCELLED\n"])
def test_a_last_row_cut_anywhere_is_dropped_with_a_warning(read, after):
    whole = read(ROWS[0] + ROWS[1]).record
    for length in range(1 if not after else 2, len(ROWS[2]) - 1):
        table = read(ROWS[0] + ROWS[1] + ROWS[2][:length] + after)
        assert table.record == whole
        assert "line 3: the last row is cut off" in table.warnings[0]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (ROWS[1].replace("|4.25e-05|", "|fast|"), "p10 field is 'fast'"),
        (ROWS[1].replace("|4.25e-05|", "||"), "p10 field is ''"),
        (ROWS[1].replace("|4.25e-05|", "|"), "stddev field"),
        (ROWS[1].replace("|4.25e-05|", "|1|2|"), "not a JSON object"),
        (ROWS[1].replace("|4.25e-05|", "|nan|"), "above zero"),
        (ROWS[1].replace("|4.25e-05|", "|-1|"), "above zero"),
        ("x" + ROWS[1], "index field"),
        (ROWS[1].replace('"go"}', '"go"'), "not a JSON object"),
        (ROWS[1].replace('"stream":1', '"stream":"1"'), "whole number"),
        (ROWS[1].replace("StreamSync", "DeviceSync"), "unknown kind 'DeviceSync'"),
        (table_row([*SPLIT, op("a", 0)]), "'a' runs twice"),
        (table_row([host_wait(4), *SPLIT]), "event 4"),
        (table_row([*SPLIT, op("more")]), "has host op 'more'"),
        (table_row([op("go", 0), *SPLIT[1:]]), "lacks host op 'go' and has kernel 'go'"),
        (table_row(SPLIT[1:]), "lacks host op 'go'"),
    ],
    ids=lambda value: value if len(value) < 50 else "row",
)
@pytest.mark.parametrize("line", [1, 2, 3])
def test_a_bad_row_names_the_file_the_line_and_the_cause(read, row, cause, line):
    rows = [ROWS[0], ROWS[2]]
    rows.insert(line - 1, row)
    with pytest.raises(InputError, match=rf"t\.csv, line {line}: .*{cause}"):
        read("".join(rows))


@pytest.mark.parametrize("middle", ["MPI warning\n", ROWS[1][:90] + "\n", table_row(SPLIT[:3])])
def test_only_the_end_may_hold_logs_or_a_cut(read, middle):
    with pytest.raises(InputError, match="line 2"):
        read(ROWS[0] + middle + ROWS[2])


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n", b"\x89PNG\r\n\0\0"])
def test_a_file_without_rows_is_refused(read, content):
    with pytest.raises(InputError, match=r"holds no row|is not UTF-8 text"):
        read(content)


def test_random_tables_read_back_and_survive_damage(read):
    outcomes = set()
    for seed in range(150):
        rng = random.Random(seed)
        text, rows = "", []
        for index in range(rng.randint(1, 4)):
            steps, expected = [], []
            for name in rng.sample(["k1", "k 2", "ké", "h1", "h2"], 5):
                stream, event = rng.randrange(3) if name[0] == "k" else None, rng.randrange(3)
                steps.append(op(name, stream))
                expected.append(Step.run(name, stream))
                if stream is not None and rng.random() < 0.5:
                    steps += [record(event, stream), host_wait(event)]
                    expected += [Step.record(event, stream), Step.host_wait(event)]
            text += table_row(steps, (index + 1) / 8, index)
            rows.append(Schedule.of(expected))
        content = rng.choice([*SAVED_AS.values()])(rng.choice([*LAID_OUT.values()])(text))
        table = read(content)
        assert table.rows == tuple(rows)
        assert [t.seconds for t in table.record.trials] == [(i + 1) / 8 for i in range(len(rows))]
        for _ in range(6):
            try:
                outcomes.add(bool(read(mutate(content, rng)).warnings))
            except InputError as error:
                assert "t.csv" in str(error)
                outcomes.add("refused")
    assert outcomes == {True, False, "refused"}


@pytest.mark.parametrize(
    ("rows", "fastest", "slowest"),
    [(15000, 43.11, 61.67), (150000, 53.59, 77.93), (1500000, 134.04, 193.64)],
)
def test_the_recorded_tables(data_dir, rows, fastest, slowest):
    table = read_source(data_dir / "tenzing" / f"spmv-{rows}.csv")
    times = [trial.seconds * 1e6 for trial in table.record.trials]
    assert len(times) == len(table.rows) == 2036
    assert len({schedule.order for schedule in table.rows}) == 81
    assert (min(times), max(times)) == pytest.approx((fastest, slowest), abs=0.01)
    assert edges(table) == {
        *(("start", name) for name in ("Scatter", "PostRecv", "yl")),
        *((f"Post{a}", f"Wait{b}") for a in ("Send", "Recv") for b in ("Send", "Recv")),
        *zip(("Scatter", "WaitRecv", "yl", "yr"), ("PostSend", "yr", "y", "y"), strict=True),
        ("y", "end"),
        ("WaitSend", "end"),
    }

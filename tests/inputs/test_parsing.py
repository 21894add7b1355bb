import enum
import functools
from pathlib import Path
from typing import Literal

import pytest

from dse.errors import InputError
from dse.inputs.files import read_text
from dse.inputs.parsing import (
    bind_settings,
    parse_duration,
    parse_integer,
    parse_settings,
)
from tests.inputs.samples import SAVED_AS, write

DURATIONS = {
    "90": 90,
    "0.5": 0.5,
    "1e3": 1000,
    "15m": 900,
    " 15 Min ": 900,
    "1h30m": 5400,
    "1h 30m 5s": 5405,
    "1,5h": 5400,
    "500ms": 0.5,
    "2 days": 172800,
    "90:30": 5430,
    "01:30:00": 5400,
    "48:00:00": 172800,
    "1-12": 129600,
    "1-00:30": 88200,
    "1-00:00:05": 86405,
}
COUNTS = {
    "0": 0,
    " +7 ": 7,
    "1e3": 1000,
    "1.5E+5": 150000,
    "150_000": 150000,
    "150 000": 150000,
    "150'000": 150000,
    "1,500,000": 1500000,
    "1.500.000": 1500000,
    "20.0": 20,
    str(2**70 + 1): 2**70 + 1,
}


@pytest.mark.parametrize("text", DURATIONS)
def test_durations(text):
    assert parse_duration(text) == DURATIONS[text]


@pytest.mark.parametrize(
    "text", ["", "soon", "0", "-5", "nan", "1e999", "1h30", "5x", "1:75", "1:2:3:4", "1,500s", ".m"]
)
def test_what_is_no_duration(text):
    with pytest.raises(InputError):
        parse_duration(text)


@pytest.mark.parametrize("text", COUNTS)
def test_counts(text):
    assert parse_integer(text) == COUNTS[text]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("150,000", "ambiguous.* Write 150000 or 150"),
        ("1.500", "ambiguous.* Write 1500 or 1.5"),
        ("1.000", "ambiguous"),
        ("1.5", "not a whole number"),
        ("1e-3", "not a whole number"),
        *[(text, "not a number") for text in ("", "ten", "1,50,0", "1__0", "inf", "1e999999999")],
    ],
)
def test_what_is_no_count(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_integer(text)


def test_settings_are_split_at_the_first_equals_sign():
    assert parse_settings(["a=1", "b = x=y z", "a=2", "c="]) == {"a": "2", "b": "x=y z", "c": ""}
    for pair in ("rows", "=3"):
        with pytest.raises(InputError, match="KEY=VALUE"):
            parse_settings([pair])


class Colour(enum.Enum):
    RED = "r"
    GREEN = 2


def program(
    comm: "NotImportedAtRunTime",  # noqa: F821
    matrix: "Path | None" = None,
    rows: "int" = 5,
    limit: int | None = 3,
    tile_size: Literal[16, 1000, "auto"] = 16,
    colour: Colour = Colour.RED,
    grid: tuple[int, int] = (1, 1),
    label: str = "",
    table: dict | None = None,
    hidden: "NotImportedAtRunTime" = 1,  # noqa: F821
    *,
    scale=1.0,
    check=False,
    sizes=(1,),
    anything=None,
):
    pass


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("matrix", "mes données/a.mtx", Path("mes données/a.mtx")),
        ("matrix", "~/a.mtx", Path.home() / "a.mtx"),
        ("matrix", "None", None),
        ("rows", "1e6", 10**6),
        ("limit", "1_0", 10),
        ("tile_size", "1e3", 1000),
        ("tile_size", "AUTO", "auto"),
        ("colour", "green", Colour.GREEN),
        ("colour", "r", Colour.RED),
        ("grid", "(2, 1e2)", (2, 100)),
        ("label", "007", "007"),
        ("hidden", "1e2", 100),
        ("scale", "2", 2.0),
        ("scale", "1.500", 1.5),
        ("scale", "0,25", 0.25),
        ("check", "Yes", True),
        ("check", "0", False),
        ("sizes", "1,2,3", (1, 2, 3)),
        ("anything", "1e3", 1000),
        ("anything", "2.0", 2.0),
        ("anything", "a.mtx", "a.mtx"),
        ("rows", 2.5, 2.5),
    ],
)
def test_text_takes_the_parameters_type(key, text, value):
    for function in (program, functools.partial(program, label="x")):
        bound = bind_settings(function, {key.upper().replace("_", "-"): text})
        assert bound == {key: value}
        assert type(bound[key]) is type(value)


@pytest.mark.parametrize(
    ("key", "text", "cause"),
    [
        ("row", "1", "Did you mean 'rows'"),
        ("comm", "1", "no setting named 'comm'"),
        ("rows", "150,000", "'rows'.*ambiguous"),
        ("scale", "1,500", "'scale'.*ambiguous"),
        ("anything", "150,000", "'anything'.*ambiguous"),
        ("limit", "x", "'limit'.*'x' is not a number"),
        ("check", "maybe", "'check'.*'maybe'"),
        ("tile_size", "17", "Known: 16, 1000, auto"),
        ("grid", "1,2,3", "2 values"),
        ("table", "x", "cannot be given as text"),
    ],
)
def test_a_bad_setting_is_named(key, text, cause):
    with pytest.raises(InputError, match=cause):
        bind_settings(program, {key: text})


def test_required_and_open_ended_settings():
    def open_ended(comm, size: int, **weights: float):
        pass

    assert bind_settings(open_ended, {"size": "2", "w": "0.5"}) == {"size": 2, "w": 0.5}
    with pytest.raises(InputError, match="--set size=VALUE"):
        bind_settings(open_ended, {})


def test_text_files_saved_on_windows(tmp_path):
    text = "name = 'µs – é'\nx = 1\n"
    for form in ("plain", "crlf", "cr", "bom"):
        assert read_text(write(tmp_path, SAVED_AS[form](text))) == text
    for content in (text.encode("utf-16"), text.encode("utf-16-be"), b"\x7fELF\0\0"):
        with pytest.raises(InputError, match="not UTF-8 text"):
            read_text(write(tmp_path, content))
    with pytest.raises(InputError, match="more text than the limit"):
        read_text(write(tmp_path, b"a line\n" * 2_500_000))

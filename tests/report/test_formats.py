import io
import json
import re
import sys
from dataclasses import replace
from html import unescape

import pytest
from hypothesis import given, settings
from markdown_it import MarkdownIt
from rich.cells import cell_len

from dse.core.journal import End, Part, Roof, Traced
from dse.core.spans import Span
from dse.core.trial import Retime
from dse.errors import InputError
from dse.findings.findings import analyse
from dse.measure.sim import SimBench
from dse.model.timeline.platform import Platform
from dse.records.source import open_source
from dse.report import render, write_reports
from dse.report.data import as_json
from dse.report.markdown import as_markdown
from dse.report.page import as_html
from dse.report.sections import document
from dse.report.text import as_text
from tests import structures
from tests.edits import subjects
from tests.plans import structure_of
from tests.report.awkward import NAMES, awkward_run
from tests.report.records import MICRO, fail, live, play_off, run, with_roofline


class Reports:
    """Every format of one analysis, checked for what each must always keep to."""

    def __init__(self, record):
        self.findings = findings = analyse(record)
        content = document(findings)
        self.text, self.markdown = as_text(content), as_markdown(content)
        self.html = as_html(content, findings)
        self.data = json.loads(as_json(findings), parse_constant=pytest.fail)
        self.prose = " ".join(self.text.replace("!!!", "").split())
        assert max(map(cell_len, self.text.splitlines())) <= 80
        assert not re.search(r"\b(nan|inf)\b", self.text + self.html)
        assert self.data["schedules_measured"] == len(record.trials)
        assert record.header.provenance in self.prose
        assert len(self.data["summary"]) <= 80


def test_the_report_opens_with_the_answer_and_states_the_rules():
    reports = Reports(live(run()))
    headings = re.findall(r"(.+)\n-{5,}\n", reports.text)
    assert headings[:7] == [
        "What to change",
        "Recipe",
        "The answer",
        "Rules",
        "What made no difference",
        "Wrong and failed schedules",
        "Noise",
    ]
    assert re.search(
        r"It is 1\.\d\dx as fast as the program as written .*90% interval", reports.prose
    )
    assert "1. launch y_local before post_send otherwise" in reports.prose
    assert re.search(
        r"FAST about [\d.]+ µs, 1.3x faster than the slow class \(\d+ mea", reports.prose
    )
    assert re.search(r"Accuracy: .*90% interval.*single rule.*Method: .*cross-valid", reports.prose)
    assert "critical path, from a traced run" in reports.prose
    data = reports.data
    assert (data["backend"], data["ranks"]) == ("cpu", 2)
    assert data["best"]["seconds"] == pytest.approx(100e-6, rel=0.02)
    assert sum(rule["support"] for rule in data["rules"]) == 60
    assert data["rules"][0]["class"] == "FAST"
    assert "launch y_local before post_send" in data["rules"][0]["conditions"]


def test_predicted_support_stands_apart_from_measured():
    findings = analyse(live(run()))
    first = replace(findings.book.rules[0], support=7, in_class=6, predicted_support=300)
    book = replace(findings.book, rules=(first, *findings.book.rules[1:]))
    findings = replace(findings, book=book)
    assert "(7 measured, 6 in class; 300 predicted)" in as_text(document(findings))
    rule = json.loads(as_json(findings))["rules"][0]
    assert (rule["support"], rule["predicted_support"]) == (7, 300)
    book = replace(book, rules=(replace(first, support=0, in_class=0), *book.rules[1:]))
    assert "rests on predictions alone" in as_text(document(replace(findings, book=book)))


def unfinished():
    record = live(run(5))
    record.entries[0] = Part(budget=50)
    del record.entries[1]
    return record


def stopped():
    record = live(run(5))
    record.entries[1] = End("stopped", "the time limit was reached")
    return record


def resumed_elsewhere():
    record = live(run(6))
    record.trials[3:] = [replace(trial, part=1) for trial in record.trials[3:]]
    record.entries.append(Part(part=1, warnings=["Two ranks share GPU 0."]))
    record.retimes += [
        Retime(0, "drift", 1e-4 * (1 + n // 3), (), n, part=n // 3) for n in range(6)
    ]
    return record


def jittery():
    record = live(run(6))
    record.retimes += [Retime(0, "drift", seconds, (), 6) for seconds in (1e-4, 1.3e-4)]
    return record


def tied():
    record = run(3, lambda _: 100)
    record.trials[2] = replace(record.trials[2], seconds=130e-6)
    return play_off(live(record), {0: range(100, 110), 1: range(110, 100, -1), 2: [130] * 10})


def lucky():
    # Two lucky rounds make the ratio 9, though it loses the other eight.
    return play_off(live(run(2)), {0: [900] * 10, 1: [100] * 2 + [1000] * 8})


def cut():
    def micros(schedule):
        return 150 if "sweep" in schedule.order else 100

    return live(run(6, micros, structure_of(subjects.swept, 2, {})))


CASES = {
    "no trial": (lambda: run(0), "No schedule has been timed yet"),
    "one trial": (lambda: live(run(1)), "Only one schedule has a time"),
    "none ok": (lambda: fail(fail(run(2), 0, "failed"), 1, "timeout"), "No schedule has run corr"),
    "written fails": (lambda: live(fail(run(3), 0, "failed")), "as written has no time"),
    "unfinished": (unfinished, "unfinished, after 5 of 50 schedules: it is still going"),
    "stopped": (stopped, "stopped early (the time limit was reached)"),
    "no play-off": (lambda: live(run(3)), "No play-off has confirmed it"),
    "tie": (tied, "Over 10 interleaved rounds, trial 1 ties with it"),
    "wide tie": (lucky, "(900 µs): no speed-up is proven; 90% interval"),
    "noise": (lambda: live(run(40, lambda _: 100)), "No rules. The differences among these 40"),
    "equal times": (lambda: live(run(12, lambda _: 100, noise=0)), "a ratio of 1.00x"),
    "parts": (resumed_elsewhere, "Parts 1 and 2 of this run disagree"),
    "warnings": (resumed_elsewhere, "! Two ranks share GPU 0."),
    "no drift seen": (jittery, "scattered by 28%. Smaller effects are hidden"),
    "no traces": (lambda: run(4), "critical path, predicted by the timeline model"),
    "no roofline": (lambda: run(4), "By the timeline model (predicted, not measured)"),
    "choices": (lambda: live(run(20, lambda _: 100, structures.tuned())), "It uses place = "),
    "cut": (cut, "It launches sweep in pieces."),
    "large": (lambda: live(run(3, lambda _: 900, structures.halo(26))), "with 158 ops"),
}


@pytest.mark.parametrize(("build", "words"), CASES.values(), ids=CASES)
def test_any_run_gets_a_report_that_says_how_it_stands(build, words):
    reports = Reports(build())
    assert words in reports.prose
    assert (reports.data["best"] is None) == (not reports.findings.times)


@pytest.mark.slow
@settings(max_examples=15)
@given(structures.programs(max_ops=5, max_messages=1))
def test_no_simulated_schedule_of_a_random_program_beats_a_bound(program):
    structure, streams = program
    bench = SimBench(structure, Platform(), seed=0)
    record = run(4, lambda each: bench.seconds(each) / MICRO, structure, 0, "sim", streams)
    record.header = replace(record.header, environment={"platform": Platform().to_json()})
    reports = Reports(record)
    # A report leaves out a bound that is beaten, so those count here too.
    for bound in reports.findings.floor.bounds:
        assert bound.seconds <= reports.data["best"]["seconds"] * (1 + 1e-9), bound


def test_the_critical_path_names_no_op_that_costs_next_to_nothing():
    record = with_roofline(run(1, lambda _: 100, structures.chain(2, "host")), {})
    spans = [Span("host", "op0", 0, 4e-10, 0), Span("host", "op1", 4e-10, 1e-4, 1)]
    record.entries.append(Traced(0, [span._replace(critical=True) for span in spans]))
    prose = " ".join(render(record, full=True).split())
    assert "outside the timer: op1 (100 µs). Its 100 µs are 100% host work." in prose


def test_a_wrong_schedule_comes_first_and_is_not_ranked():
    record = run(20)
    fastest = min(range(20), key=lambda index: record.trials[index].seconds)
    reports = Reports(live(fail(record, fastest, "wrong", "y differs at index 3")))
    assert reports.text.index("WRONG ANSWER") < reports.text.index("The answer")
    assert 'class="warning grave"' in reports.html
    assert "y differs at index 3" in reports.prose
    assert reports.data["best"]["trial"] != fastest
    assert sum(each["count"] for each in reports.data["classes"]) == 19


@pytest.mark.parametrize(("launch", "warned"), [(20e-6, True), (1e-7, False)])
def test_heavy_launch_overhead_is_warned_of(launch, warned):
    reports = Reports(live(run(3), Platform(settings={"launch": launch})))
    assert ("may not carry over" in reports.prose) == warned


def test_a_bound_above_a_measured_time_is_not_shown():
    record = live(run(3))
    ops = record.lines(Roof)[0].ops
    ops[:] = [
        op._replace(bytes=1e6) for op in ops
    ]  # 100 µs each at the roof, though each takes 10 µs.
    reports = Reports(record)
    assert "no schedule beats 30.0 µs" in reports.prose
    assert "fits in cache" in reports.prose
    assert "400 µs" not in reports.prose
    assert reports.data["floor"]["left_out"] == ["memory"]


@pytest.mark.parametrize(("best", "filled"), [(105, True), (300, False)])
def test_a_chain_fills_the_time_only_if_it_is_near_the_best(best, filled):
    record = with_roofline(live(run(3, lambda _: 300)), {"y_local": (100, 1e4, None)})
    record.trials[2] = replace(record.trials[2], seconds=90e-6)  # No play-off confirms it.
    reports = Reports(play_off(record, {0: [best] * 10, 1: [310] * 10}))
    assert reports.data["floor"]["left_out"] == ["chain"]
    assert ("reordering has little to give" in reports.prose) == filled
    assert "0 B/s" not in reports.markdown


def test_one_disturbed_timing_is_not_put_down_to_the_schedule():
    record = run()
    record.trials[7] = replace(record.trials[7], seconds=640e-6)
    reports = Reports(live(record))
    assert re.search(r"a ratio of 6\.4\dx\. The rules account for 1\.2\dx", reports.prose)
    costs = [decision["cost_seconds"] for decision in reports.data["decisions"]]
    assert costs[:2] == pytest.approx([20e-6, 8e-6], rel=0.3)


def test_names_stay_text_in_every_format():
    reports = Reports(awkward_run())
    steps = " ".join(reports.data["best"]["steps"])
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    rendered = parser.render(reports.markdown).replace('<pre><code class="language-diff">', "")
    assert not re.search(r"<(script|img|em|a|code|s)\b", rendered + reports.html)
    for name in NAMES.values():
        assert name in steps
        if name.isprintable():
            assert name.replace(" ", "") in reports.prose.replace(" ", "")
            assert name in unescape(rendered)
            assert name in unescape(reports.html)
    assert "\x1b" not in reports.text + reports.markdown + reports.html


@pytest.mark.parametrize("format", ["text", "markdown", "json", "html"])
def test_a_report_can_be_printed_in_ascii(format, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    report = render(awkward_run(), format)
    assert report.isascii()
    if format == "text":
        assert " us" in report
        assert max(map(len, report.splitlines())) <= 80


def test_json_and_text_are_written_even_if_the_page_is_not(tmp_path):
    record = live(run(3))
    text = write_reports(record, tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {
        "report.json",
        "report.txt",
        "report.html",
    }
    assert text == render(record)
    assert (tmp_path / "report.txt").read_text("utf-8") == render(record, full=True)
    blocked = tmp_path / "blocked"
    (blocked / "report.html").mkdir(parents=True)
    with pytest.raises(IsADirectoryError):
        write_reports(record, blocked)
    assert (blocked / "report.json").read_text() == (tmp_path / "report.json").read_text()
    assert len(list(blocked.iterdir())) == 3


def test_many_warnings_leave_room_for_the_advice_on_one_screen():
    record = live(fail(run(), 5, "wrong"))
    record.entries.append(Part(warnings=[f"Warning {n} is long." * 20 for n in range(30)]))
    text = render(record)
    assert text.count("\n") <= 80
    assert text.index("WRONG ANSWER") < text.index("more warnings") < text.index("  1. move")
    assert "Warning 29" in render(record, full=True)


def test_an_unknown_format_is_refused():
    with pytest.raises(InputError, match=r"no format named 'htlm'\. Did you mean 'html'"):
        render(run(0), "htlm")


def test_a_table_has_observed_orderings_and_no_baseline(data_dir):
    reports = Reports(open_source(data_dir / "tenzing" / "spmv-150000.csv"))
    assert "13 observed orderings" in reports.prose
    assert "no program as written" in reports.prose
    assert reports.data["best"]["over_written"] is None
    assert reports.data["best"]["seconds"] == pytest.approx(53.59e-6, rel=1e-3)
    assert reports.data["floor"]["source"] == reports.data["timelines"][0]["source"] == "model"

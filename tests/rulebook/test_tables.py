"""Rules from the recorded GPU timings."""

import random
import re
from dataclasses import replace

import numpy as np
import pytest

from dse.records.observed import observed_structure
from dse.records.source import read_source
from dse.rulebook.learning import learn_rules
from dse.rules.score import hits, single_time
from tests.rulebook.records import comes_before, stream_of

PUBLISHED = {15000: [273, 1081, 481, 201], 150000: [573, 783, 680], 1500000: [927, 429, 680]}


@pytest.fixture(scope="module")
def tables(data_dir):
    return {rows: read_source(data_dir / f"tenzing/spmv-{rows}.csv").record for rows in PUBLISHED}


def score(book, record):
    rules = book.assign(record.header.structure, [trial.schedule for trial in record.trials])
    stated = np.array([book.rules[rule].seconds for rule in rules])
    return hits(stated, np.array([trial.seconds for trial in record.trials])).mean()


def known_fast(schedule):
    """Scatter, then yl on the other stream, both before the host waits."""
    wait = [step.kind for step in schedule.steps].index("host_wait")
    early = "yl" in [step.op for step in schedule.steps[:wait]]
    apart = stream_of(schedule, "Scatter") != stream_of(schedule, "yl")
    return early and apart and comes_before(schedule, "Scatter", "yl")


@pytest.mark.parametrize("rows", PUBLISHED)
def test_the_published_classes_are_reproduced(tables, rows):
    book = learn_rules(tables[rows], "published", validate=False)
    assert [group.count for group in book.classes] == PUBLISHED[rows]


def test_the_published_tree_has_the_known_fast_rule(tables):
    record = tables[150000]
    book = learn_rules(record, "published")
    assert len(book.rules) == 13
    rules = np.array(book.assign(record.header.structure, [t.schedule for t in record.trials]))
    known = np.array([known_fast(trial.schedule) for trial in record.trials])
    fast = book.rules[rules[known][0]]
    assert (known == (rules == rules[known][0])).all()
    assert (fast.class_name, fast.support, fast.in_class) == ("FAST", 264, 264)
    assert set(fast.lines) == {
        "launch Scatter before yl, on different streams",
        "launch yl before the host waits for Scatter",
    }
    assert fast.seconds == np.median(np.array([t.seconds for t in record.trials])[known])


def test_the_default_finds_the_papers_classes(tables):
    counts = [group.count for group in learn_rules(tables[150000]).classes]
    assert counts == pytest.approx(PUBLISHED[150000], rel=0.01)


@pytest.mark.parametrize("rows", PUBLISHED)
def test_a_whole_table_gets_accurate_rules(tables, rows):
    book = learn_rules(tables[rows])
    seconds = [rule.seconds for rule in book.rules]
    assert seconds == sorted(seconds)
    assert len(seconds) <= 16
    assert score(book, tables[rows]) > 0.98
    assert book.accuracy.value > 0.97


@pytest.mark.slow
def test_25_recorded_trials_give_rules_that_beat_the_best_single_time(tables):
    gains = []
    for record in tables.values():
        seconds = np.array([trial.seconds for trial in record.trials])
        single = hits(single_time(seconds), seconds).mean()
        for seed in range(7):
            sample = replace(record, trials=random.Random(seed).sample(record.trials, 25))
            book = learn_rules(sample, validate=False)
            gains += [score(book, record) - single] if book.rules else []
    assert len(gains) >= 19
    assert np.median(gains) > 0.1


def test_names_and_row_order_play_no_part(tables):
    record = tables[150000]
    ops = sorted(record.header.structure.op_names, reverse=True)
    names = {op: f"op{index}" for index, op in enumerate(ops)}
    trials = []
    for trial in random.Random(0).sample(record.trials, len(record.trials)):
        steps = tuple(step._replace(op=names.get(step.op)) for step in trial.schedule.steps)
        trials.append(replace(trial, schedule=trial.schedule._replace(steps=steps)))
    structure = observed_structure("renamed", [trial.schedule for trial in trials])
    header = replace(record.header, structure=structure, candidates=None)
    renamed = replace(record, header=header, trials=trials)

    def summary(book, words):
        def rename(line):
            return re.sub(r"\w+", lambda word: words.get(word[0], word[0]), line)

        return [(round(r.seconds, 10), r.support, [*map(rename, r.lines)]) for r in book.rules]

    assert summary(learn_rules(record), names) == summary(learn_rules(renamed), {})

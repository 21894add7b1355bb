"""After a wrong answer that nothing explains, what may share its cause is not advised."""

from contextlib import closing

import pytest

import dse
from dse.core.record import Header
from dse.core.trial import Retime, Trial
from dse.export.pick import pick
from dse.findings.findings import analyse
from dse.program.planning.plan import finish
from dse.records.reader import read_folder
from dse.records.writer import Journal
from dse.report import write_reports
from dse.space.encoding import arrange
from dse.space.generated import GeneratedSpace


def space():
    p = dse.Program("four")
    for name in "abcd":
        p.kernel(
            name,
            dict.fromkeys(["plain", "tuned", "broken"], print) if name == "d" else print,
            writes=p.buffer(name, 1),
        )
    return GeneratedSpace(finish(p).structure, 2)


SPACE = space()
SCHEDULES = {  # The fastest last.
    "written": arrange(SPACE),
    "c and d swapped": arrange(SPACE, order="abdc"),
    "tuned": arrange(SPACE, {"d": "tuned"}),
    "a and b swapped": arrange(SPACE, order="bacd"),
    "b aside": arrange(SPACE, streams={"b": 1}),
}


def stored(folder, wrong, cause, early):
    header = Header(SPACE.structure, "cpu", 2, 1, strategy="random")
    trials = [
        Trial(schedule, seconds=1 / number, purpose="written" if name == "written" else "search")
        for number, (name, schedule) in enumerate(SCHEDULES.items(), 1)
    ]
    trials.insert(1 if early else len(trials), Trial(wrong, "wrong", cause=cause))
    with closing(Journal(folder, header)) as journal:
        for index, trial in enumerate(trials):
            journal.append(trial)
            if trial.seconds:
                journal.append(Retime(index, "final", trial.seconds, (trial.seconds,) * 8, index))
        return journal.record


def suspects(record):
    statuses = {trial.schedule: trial.status for trial in record.trials}
    return [name for name, schedule in SCHEDULES.items() if statuses[schedule] == "suspect"]


@pytest.mark.parametrize("early", [True, False])
@pytest.mark.parametrize(
    ("made", "cause", "withdrawn"),
    [
        ({}, "unknown", ["a and b swapped", "b aside"]),
        ({"d": "tuned"}, "unknown", ["tuned", "a and b swapped", "b aside"]),
        ({"d": "tuned"}, "decisions", ["tuned", "a and b swapped", "b aside"]),
        ({"d": "broken"}, "decisions", []),
        ({"d": "broken"}, None, []),
    ],
)
def test_only_what_shares_a_risk_is_withdrawn(tmp_path, made, cause, withdrawn, early):
    live = stored(tmp_path, arrange(SPACE, made, streams={"a": 1}), cause, early)
    assert suspects(live) == suspects(read_folder(tmp_path).record) == withdrawn


@pytest.mark.parametrize("cause", ["unknown", None])
def test_a_stored_run_neither_advises_nor_exports_a_suspect(tmp_path, cause):
    stored(tmp_path, arrange(SPACE, streams={"a": 1}), cause, early=False)
    record = read_folder(tmp_path).record
    assert pick(record, None).schedule == SCHEDULES["tuned"]
    assert set(analyse(record).times) == {0, 1, 2}
    with pytest.raises(dse.InputError, match=r"Trial 5 is wrong for an unknown reason.*lets"):
        pick(record, 4)
    assert "2 schedules that passed may share" in " ".join(write_reports(record, tmp_path).split())

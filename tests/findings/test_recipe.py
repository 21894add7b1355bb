"""The recipe and the rules agree with the edits, and with the user's own time."""

import json
from dataclasses import replace

import numpy as np
import pytest

from dse.features import Wording
from dse.features.keys import Moment
from dse.features.keys import before as before_key
from dse.findings.findings import analyse
from dse.findings.recipe import recipe_of
from dse.findings.recipe_choice import Edited, at_odds, grow_recipe
from dse.findings.route import route
from dse.report import render
from dse.space.generated import GeneratedSpace
from tests.report.records import MICRO, before, fail, planted, run
from tests.rulebook.records import drawn, grouped_halo, stream_of


def order(first, second):
    return before_key(Moment("run", first), Moment("run", second)), True


def with_test_of(record, first, second, keep=lambda schedule: True):
    """As if the run had drawn five of its schedules to test a recipe of one condition."""
    trials = record.trials
    rows = [
        i for i, t in enumerate(trials) if before(t.schedule, first, second) and keep(t.schedule)
    ]
    for index in rows[-5:]:
        notes = {"recipe": [order(first, second)]}
        trials[index] = replace(trials[index], purpose="recipe", notes=notes)
    return record


def test_a_tested_recipe_that_beats_the_users_code_is_printed():
    recipe = analyse(with_test_of(run(), "y_local", "post_send"), validate=False).recipe
    assert (recipe.lines, recipe.tested) == (("launch y_local before post_send",), True)


def test_what_a_recipe_asks_is_not_also_said_to_make_no_difference():
    record, topic = run(), "the order of pack and post_recv"
    assert topic in analyse(record, validate=False).without_effect
    with_test_of(record, "pack", "post_recv", lambda each: planted(each) == 100)
    findings = analyse(record, validate=False)
    assert findings.recipe.lines == ("launch pack before post_recv",)
    assert topic not in findings.without_effect


def test_a_recipe_that_is_slower_than_the_users_code_is_not():
    record = with_test_of(run(), "y_local", "post_send")
    record.trials[0] = replace(record.trials[0], seconds=95 * MICRO)
    findings = analyse(record, validate=False)
    assert findings.book.rules
    assert findings.recipe is None


def test_a_recipe_under_which_a_schedule_gave_a_wrong_answer_is_not():
    record = with_test_of(run(), "y_local", "post_send")
    tested = [index for index, trial in enumerate(record.trials) if trial.purpose == "recipe"]
    assert analyse(fail(record, tested[0], "wrong"), validate=False).recipe is None


def test_a_recipe_that_takes_an_edit_back_is_not():
    record = with_test_of(run(), "post_send", "post_recv", lambda each: planted(each) == 108)
    findings = analyse(record, validate=False)
    assert before(record.trials[findings.route.edits[-1].trial].schedule, "post_recv", "post_send")
    assert findings.recipe is None


def test_a_condition_is_at_odds_with_the_edits_even_if_the_users_code_broke_it_too():
    record = run()
    schedule = record.trials[0].schedule
    kept, broken = order("post_send", "y_local"), order("y_local", "post_send")
    found = at_odds([kept, broken], record.header.structure, Edited(schedule, schedule))
    assert found.tolist() == [False, True]


def test_the_screen_names_the_rules_before_and_after_the_edits_and_they_state_those_times():
    record = run()
    record.trials[0] = replace(record.trials[0], seconds=150 * MICRO)  # Its like take 128 µs.
    data = json.loads(render(record, "json"))
    own, screen = data["own_rule"], " ".join(" ".join(data["summary"]).split())
    assert data["rules"][own - 1]["seconds"] == pytest.approx(150 * MICRO, rel=0.05)
    assert f"The program as written meets rule {own}, and rule 1 after the edits." in screen
    assert data["rules"][0]["seconds"] == pytest.approx(data["edits"][-1]["seconds"], rel=0.05)
    assert all(line in screen for line in data["rules"][own - 1]["conditions"])


def test_an_untested_recipe_is_fitted_only_to_a_whole_space():
    record = run()
    assert not analyse(record, validate=False).recipe.tested
    record.header = replace(record.header, candidates=None)
    assert recipe_of(record, route(record)) is None


def test_a_recipe_for_a_space_too_large_to_list_has_just_the_conditions_that_matter():
    structure = grouped_halo(4)

    def logs(schedules):
        packs = [f"pack_{index}" for index in range(4)]
        shared = [stream_of(s, "interior") in [stream_of(s, op) for op in packs] for s in schedules]
        return np.log(np.where(shared, 2.0, 1.0))

    timed = sorted(drawn(structure, 3, 40), key=lambda schedule: logs([schedule])[0])
    recipe = grow_recipe(GeneratedSpace(structure, 3), timed, None, logs, draws=60)
    assert Wording(structure).lines(recipe) == ["keep every pack off the stream of interior"]

"""A recipe: a few conditions, picked so that any schedule that follows them is fast."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dse.core.drift import timing_error
from dse.core.record import Record
from dse.features import Wording
from dse.features.evaluation import follows
from dse.features.keys import DECISION_KINDS, Answer, answers_from_json
from dse.findings.finalists import Ranking
from dse.findings.recipe_choice import Edited, at_odds, choose_recipe
from dse.findings.recipe_sampling import Conditions
from dse.findings.route import Route
from dse.space.recorded import space_of
from dse.space.size import listed

_MOST_FITTED = 2400  # Of a table's rows.


class Recipe(NamedTuple):
    answers: Conditions
    lines: tuple[str, ...]
    trials: tuple[int, ...]  # The schedules that speak for it, with any that failed.
    times: tuple[float, ...]  # Of those that worked, ascending.
    tested: bool  # They were drawn to test it. If not, it was picked to fit them.

    @property
    def seconds(self) -> float:
        return float(np.median(self.times))


def recipe_of(record: Record, way: Route | None) -> Recipe | None:
    """The one that the run tested last, or else one that fits a recording or a whole space.

    None if it is no better than most schedules, or would be a step back from the user's own code.
    """
    ranking, trials = Ranking(record), record.trials
    times = {index: ranking.seconds(index) for index in ranking.times}
    noise, edited = timing_error(record) or 0.0, edited_by(record, way)
    tests = {
        index: answers_from_json(trial.notes["recipe"])
        for index, trial in enumerate(trials)
        if trial.purpose == "recipe"
    }
    if tests:
        answers = tests[max(tests)]
        rows = [index for index in tests if tests[index] == answers]
    elif record.header.backend == "replay" or _timed_everything(record):
        answers, rows = _fitted(record, times, noise, edited)
    else:
        return None  # A search's own schedules share much else, which would flatter a recipe.
    own = sorted(times[index] for index in rows if index in times)
    if not answers or not own:
        return None
    if record.baseline in times:
        yours = times[record.baseline]
        slower = np.median(own) > yours or own[-1] > yours * (1 + 2 * noise)
        some_failed = len(own) < len(rows)
        if slower or some_failed or at_odds(answers, record.header.structure, edited).any():
            return None
    elif np.median(own) >= np.quantile(list(times.values()), 0.75):
        return None
    lines = _lines(answers, Wording(record.header.structure))
    return Recipe(answers, lines, tuple(rows), tuple(own), bool(tests))


def edited_by(record: Record, way: Route | None) -> Edited | None:
    if way is None or not way.edits:
        return None
    return Edited(record.trials[way.start].schedule, record.trials[way.edits[-1].trial].schedule)


def _timed_everything(record: Record) -> bool:
    whole = listed(space_of(record.header))
    return whole is not None and set(whole) <= {trial.schedule for trial in record.trials}


def _fitted(
    record: Record, times: Mapping[int, float], noise: float, edited: Edited | None
) -> tuple[Conditions, list[int]]:
    """The conditions that suit the timed schedules, and the trials that follow them."""
    structure, slowest = record.header.structure, max(times.values())
    # In order of time, so that the order of a table's rows plays no part.
    ranked = sorted(range(len(record.trials)), key=lambda index: times.get(index, np.inf))
    schedules = [record.trials[index].schedule for index in ranked]
    logs = np.log([times.get(index, slowest) for index in ranked])
    step = 1 + len(ranked) // _MOST_FITTED
    answers = choose_recipe(structure, schedules[::step], logs[::step], edited, noise)
    return answers, [ranked[row] for row in np.flatnonzero(follows(answers, structure, schedules))]


def _lines(answers: Sequence[Answer], wording: Wording) -> tuple[str, ...]:
    """A line for each condition, but one for all on the same decision."""
    together: dict[object, list[Answer]] = {}
    for key, truth in answers:
        together.setdefault(key[1] if key[0] in DECISION_KINDS else key, []).append((key, truth))
    return tuple(line for some in together.values() for line in wording.lines(some))

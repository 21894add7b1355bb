"""A recipe: a few conditions, picked so that any schedule that follows them is fast."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dse.core.record import Record
from dse.core.schedule import Schedule
from dse.core.structure import Structure
from dse.features import Wording, embed, evaluate
from dse.features.evaluation import DECISION_KINDS, follows
from dse.features.keys import Answer, Key, answers_from_json
from dse.features.readability import awkward, codable
from dse.rules.arrays import Bools, Floats

MOST_CONDITIONS, MOST_CHARACTERS = 5, 100
FEWEST_FOLLOWERS = 5
_ANCHORS, _BEAM = 3, 8
_PRICE = 0.001  # Of a plain condition, as a share of the time.
_LUCK = 3  # Of many small sets of noisy times, the best is so many standard errors ahead.
_MOST_FITTED = 2400
_SURVEYED = 400  # Schedules that are enough to find the features that vary.


class Recipe(NamedTuple):
    answers: tuple[Answer, ...]
    lines: tuple[str, ...]
    trials: tuple[int, ...]  # The schedules that speak for it, with any that failed.
    times: tuple[float, ...]  # Of those that worked, ascending.
    tested: bool  # They were drawn to test it. If not, it was picked to fit them.

    @property
    def seconds(self) -> float:
        return float(np.median(self.times))


def recipe_of(record: Record, times: Mapping[int, float], noise: float) -> Recipe | None:
    """The one that the run tested last, or else one that fits the timed schedules."""
    structure, trials = record.header.structure, record.trials
    tests = [index for index, trial in enumerate(trials) if trial.purpose == "recipe"]
    if tests:
        noted = trials[tests[-1]].notes["recipe"]
        answers = answers_from_json(noted)
        rows = [i for i in tests if answers_from_json(trials[i].notes["recipe"]) == answers]
    else:
        # In order of time, so that the order of a table's rows plays no part.
        rows = sorted(range(len(trials)), key=lambda index: times.get(index, np.inf))
        schedules = [trials[index].schedule for index in rows]
        logs = np.log([times.get(index, max(times.values())) for index in rows])
        step = 1 + len(rows) // _MOST_FITTED
        answers = choose(structure, schedules[::step], logs[::step], noise)
        rows = [rows[row] for row in np.flatnonzero(follows(answers, structure, schedules))]
    own = sorted(times[index] for index in rows if index in times)
    if not answers or not own or np.median(own) >= np.quantile(list(times.values()), 0.75):
        return None
    return Recipe(answers, _lines(answers, structure), tuple(rows), tuple(own), bool(tests))


def conditions_of(
    structure: Structure, leaders: Sequence[Schedule], others: Sequence[Schedule]
) -> tuple[list[Key], Floats]:
    """The features that a recipe for schedules like `leaders` could ask about, and their prices."""
    keys = embed(structure, [*leaders, *others[:: 1 + len(others) // _SURVEYED]]).keys
    values = (("is", name, value) for each in leaders for name, value in each.decisions.items())
    wording, every = Wording(structure), list(dict.fromkeys([*values, *keys, ("eager",)]))
    usable, costs = codable(every), awkward(every, structure)
    kept = [
        column
        for column, key in enumerate(every)
        if usable[column] and max(map(len, wording.feature(key)[1:3])) <= MOST_CHARACTERS
    ]
    return [every[column] for column in kept], _PRICE * np.where(costs[kept], 3, 1)


def risk(logs: Floats) -> float:
    """Mostly the time of the slowest followers."""
    return float(0.7 * np.quantile(logs, 0.9) + 0.3 * logs.mean())


def promise(met: Bools, excess: Floats, doubt: float = 0.0) -> Floats:
    """Ranks many conditions at once: the root mean square excess of each column's followers.

    Each is given `doubt` more followers that are average, so that a few lucky ones do not win.
    """
    counts, squares = np.array([excess**0, excess**2], np.float32) @ met.astype(np.float32)
    means = (squares + doubt * np.mean(excess**2)) / (counts + doubt).clip(1)
    return np.where((counts > 0) & (counts < len(met)), np.sqrt(means), np.inf)


def choose(
    structure: Structure,
    schedules: Sequence[Schedule],
    logs: Floats,
    noise: float = 0.0,
    fresh: Bools | None = None,
) -> tuple[Answer, ...]:
    """The conditions with the least risk, where the schedules are all that there are.

    One of the first few schedules follows them, and so do enough others, with some `fresh` ones.
    """
    fewest = max(FEWEST_FOLLOWERS, len(logs) // 400)
    fresh = np.ones(len(logs), bool) if fresh is None else fresh
    keys, prices = conditions_of(structure, schedules[:_ANCHORS], schedules)
    matrix, excess = evaluate(keys, structure, schedules), logs - logs.min()
    best: tuple[float, tuple[Answer, ...]] = risk(excess), ()
    for anchor in matrix[:_ANCHORS]:
        met = np.ascontiguousarray(matrix == anchor)
        beam: list[tuple[list[int], Bools]] = [([], np.ones(len(logs), bool))]
        for _ in range(MOST_CONDITIONS):
            grown: dict[bytes, tuple[float, list[int], Bools]] = {}
            for columns, rows in beam:
                scores = promise(met[rows], excess[rows]) + prices + prices[columns].sum()
                scores[met[rows].sum(axis=0) < fewest] = np.inf
                scores[~met[rows & fresh].any(axis=0)] = np.inf
                for column in np.argsort(scores, kind="stable")[:_BEAM].tolist():
                    if scores[column] < np.inf:
                        left = rows & met[:, column]
                        grown.setdefault(left.tobytes(), (scores[column], [*columns, column], left))
            beam = [entry[1:] for entry in sorted(grown.values(), key=lambda e: e[0])[:_BEAM]]
            for columns, rows in beam:
                luck = _LUCK * noise / np.sqrt(rows.sum())
                luck += _PRICE * max(FEWEST_FOLLOWERS - (rows & fresh).sum(), 0)
                if (score := risk(excess[rows]) + float(prices[columns].sum() + luck)) < best[0]:
                    best = score, tuple((keys[column], bool(anchor[column])) for column in columns)
    return best[1]


def _lines(answers: Sequence[Answer], structure: Structure) -> tuple[str, ...]:
    """A line for each condition, but one for all on the same decision."""
    together: dict[object, list[Answer]] = {}
    for key, truth in answers:
        together.setdefault(key[1] if key[0] in DECISION_KINDS else key, []).append((key, truth))
    wording = Wording(structure)
    return tuple(line for some in together.values() for line in wording.lines(some))

"""From a record to its rules: embed the schedules, test for noise, fit a tree, word its leaves."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from dse.core.drift import corrected_trials, timing_error, usual_seconds
from dse.core.record import Record
from dse.core.schedule import Schedule
from dse.errors import match_name
from dse.features import Embedding, Key, Wording, embed
from dse.features.logic import simplify
from dse.features.readability import awkward, codable
from dse.model.threads import one_thread
from dse.rulebook.accuracy import cross_validate, tested_accuracy
from dse.rulebook.types import PerformanceClass, Rule, RuleBook
from dse.rules import classes, noise, published, regression
from dse.rules.arrays import Bools, Floats
from dse.rules.tree import Tree
from dse.space.size import listed_space

METHODS = ("default", "published")
FEWEST_TRIALS = 8  # With fewer, even a perfect split could be luck.
# A table does not say whether it is whole. One with fewer schedules than this is taken to be a
# sample, whose observed orderings may be false.
_WHOLE_TABLE = 1000
_FEW_TRIALS, _MANY_TRIALS = 20, 60
_ENOUGH_TRIALS = 1000  # With more, a model has nothing to add.
_FOLDS, _MODEL_FOLDS = 10, 4  # Of cross-validation. With a model, each fold refits it.
# Shuffling misses real patterns in a small sample. So where the times' own errors show that they
# differ, it need only favour a pattern. A large sample with none suggests false errors.
_SMALL_SAMPLE, _LENIENT = 40, 0.2


def learn_rules(
    record: Record,
    method: str = "default",
    *,
    validate: bool = True,
    shown: Mapping[int, float] | None = None,
) -> RuleBook:
    """The rules of a run or a table. The same record always gives the same rules.

    The default rules of a run also draw on a model's predictions for the schedules that it did not
    try. The classes and the test for noise use measurements alone. Without `validate`, an accuracy
    that would take cross-validation is left out.

    `shown` has the times that a report gives for some trials. Their rules state about those times.
    """
    method = match_name("method", method, METHODS)
    with one_thread():
        return _learn(record, method, validate, shown or {})


def _learn(record: Record, method: str, validate: bool, shown: Mapping[int, float]) -> RuleBook:
    default, structure = method == "default", record.header.structure
    trials = corrected_trials(record)
    for index, seconds in shown.items():
        trials[index] = replace(trials[index], seconds=seconds)
    # In order of time, so that the order of a table's rows plays no part.
    working = (t for t in trials if t.status == "ok" and t.seconds)
    timed = sorted(working, key=lambda trial: trial.seconds or 0)
    times = np.array([trial.seconds for trial in timed], float)
    count = len(timed)
    no_rules = RuleBook((), _classes(times, np.empty(0)), method=method)
    if count < FEWEST_TRIALS:
        have = "1 schedule has" if count == 1 else f"{count} schedules have"
        return replace(no_rules, reason=f"{have} a time, and rules need at least {FEWEST_TRIALS}.")

    model = None
    if default and record.header.strategy is not None and count <= _ENOUGH_TRIALS:
        from dse.rulebook.predicted import RunModel  # Only this needs Numba.

        model = RunModel.of(record.header, timed, [t for t in trials if t.status != "ok"])
    schedules = [trial.schedule for trial in timed]
    embedding = model.embedding if model else embed(structure, schedules, every_sync=default)
    error = timing_error(record)
    if default:
        # A trial's own error misses what changes between timings, so the run's is a floor.
        stated = np.array([trial.error or 0 for trial in timed]) / times
        differ = error is not None and noise.beyond_errors(times, np.maximum(stated, error))
        guesses = model.guesses() if model else None
        if refusal := _without_pattern(no_rules, embedding, times, differ, guesses):
            return refusal

    def fit(used: Bools, anchors: Sequence[int] = ()) -> Tree:
        if model:
            return model.fit(used, anchors)
        if not default:
            return published.fit_tree(embedding.matrix[used], times[used])
        matrix = embedding.matrix[used] & codable(embedding.keys)
        hard = awkward(embedding.keys, structure)
        return regression.fit_tree(matrix, times[used], error, anchors, hard)

    tree = fit(np.ones(count, bool), [timed.index(trials[index]) for index in shown])
    if len(tree) == 1:
        reason = f"The {method} method finds no classes that a rule could tell apart."
        return replace(no_rules, reason=reason)
    if default:
        stated = np.array([leaf.seconds for leaf in tree])
        bounds = classes.told_apart(classes.class_bounds(times), stated, times)
    else:
        bounds = published.class_bounds(times)
    accuracy = tested_accuracy(trials, usual_seconds(record)) if default else None
    if accuracy is None and validate:
        accuracy = cross_validate(fit, embedding.matrix, times, _MODEL_FOLDS if model else _FOLDS)
    rules = tuple(_rules(record, tree, embedding.keys, times, bounds))
    return RuleBook(rules, _classes(times, bounds), accuracy, method=method)


def _without_pattern(
    no_rules: RuleBook, embedding: Embedding, times: Floats, differ: bool, guesses: Floats | None
) -> RuleBook | None:
    """The book to give if the schedules do not explain the times, and else None.

    `differ` says that the times differ by more than their own errors.
    """
    count = len(times)
    # Few schedules show any one pair of neighbours, so those would only blunt a small test.
    tested = [count >= _MANY_TRIALS or key[0] != "next" for key in embedding.keys]
    chance = noise.chance_of_noise(embedding.matrix[:, tested], times, guesses)
    trusted = differ and count < _SMALL_SAMPLE
    if chance <= (_LENIENT if trusted else noise.FALSE_ALARMS):
        return None
    if differ:
        reason = f"These {count:,} times differ by more than their errors, but no rule explains how"
    elif count < _FEW_TRIALS:
        reason = f"These {count} schedules are too few to tell rules from noise"
    else:
        reason = f"The differences among these {count:,} schedules are within noise"
    reason += ": shuffling their times can give patterns as strong."
    return replace(no_rules, reason=reason, only_noise=not trusted)


def _classes(times: Floats, bounds: Floats) -> tuple[PerformanceClass, ...]:
    if not len(times):
        return ()
    labels = classes.label(times, bounds)
    edges = [float(edge) for edge in (times.min(), *bounds, times.max())]
    members = [times[labels == index] for index in range(len(bounds) + 1)]
    return tuple(
        PerformanceClass(
            name, edges[i], edges[i + 1], float(np.median(members[i])), len(members[i])
        )
        for i, name in enumerate(classes.class_names(len(members)))
    )


def _whole_space(record: Record) -> list[Schedule] | None:
    """Every schedule that the rules speak for, where those are known and few."""
    header = record.header
    tried = [trial.schedule for trial in record.trials]
    if header.structure.observed:
        known = list({*(header.candidates or ()), *tried})
        return known if len(known) >= _WHOLE_TABLE else None
    space = listed_space(header.structure, header.streams)
    return None if space is None else [*space, *(header.candidates or ()), *tried]


def _rules(
    record: Record, tree: Tree, keys: Sequence[Key], times: Floats, bounds: Floats
) -> Iterator[Rule]:
    """Fastest first. The tree's first rows are the measured ones, with `times`."""
    structure = record.header.structure
    wording, named = Wording(structure), _classes(times, bounds)
    leaves = sorted(tree, key=lambda leaf: leaf.seconds)
    paths = [tuple((keys[column], truth) for column, truth in leaf.path) for leaf in leaves]
    simplified = simplify(paths, structure, _whole_space(record))
    for leaf, path, conditions in zip(leaves, paths, simplified, strict=True):
        measured = times[leaf.rows[leaf.rows < len(times)]]
        index = int(classes.label(np.array(leaf.seconds), bounds))
        against = named[0 if index == len(bounds) else -1]
        yield Rule(
            class_name=named[index].name,
            path=path,
            conditions=tuple(conditions),
            lines=tuple(wording.lines(conditions)),
            seconds=leaf.seconds,
            speedup=against.median / leaf.seconds,
            against=against.name,
            support=len(measured),
            in_class=int(np.sum(classes.label(measured, bounds) == index)),
            predicted_support=len(leaf.rows) - len(measured),
        )

"""The schedules that a model speaks for, and the form in which it reads any schedule."""

import random
from collections.abc import Iterable, Sequence

import numpy as np

from dse.core.record import WarmStart
from dse.core.schedule import Schedule
from dse.features import embed, evaluate
from dse.model.timeline.engine import simulate
from dse.model.timeline.prior import Prior
from dse.model.timeline.tasks import Batch, Floats, Rows
from dse.rules.columns import promising_columns
from dse.space.base import Space, draw

_LONG_PROGRAM = 500  # With more ops, one step of a fit takes most of a second.
_MOST_LISTED = 4000
_MOST_FEATURES = 400
_OLD_SAMPLE = 40
_GUESSED_TASKS = 2_000_000


class Population:
    """All of a small space, or else a random sample, and the features that tell them apart.

    A schedule's features and tasks are kept until it is forgotten.
    """

    def __init__(
        self,
        space: Space,
        listed: Sequence[Schedule] | None,
        seed: int,
        others: Iterable[Schedule] = (),
        drawn_ops: int = 30_000,
        warm_start: WarmStart | None = None,
    ) -> None:
        """An unlisted space is stood for by random schedules with `drawn_ops` ops in all.

        `others` show features that random schedules would hardly ever have.
        """
        self.structure, self.warm_start = space.structure, warm_start
        self.prior = Prior(self.structure)
        rng, ops = random.Random(seed), len(self.structure.op_names)
        self.costly = ops > _LONG_PROGRAM
        if listed is None:
            count = 8 if self.costly else min(drawn_ops // ops, 1000)
            self.schedules = list(dict.fromkeys(draw(space, rng) for _ in range(count)))
            old = warm_start.schedules[:_OLD_SAMPLE] if warm_start else ()
            sample = [*self.schedules, *others, *old]
        else:
            whole = len(listed) <= _MOST_LISTED
            self.schedules = sample = list(listed) if whole else rng.sample(listed, _MOST_LISTED)
        self._tasks: dict[Schedule, Rows] = {}
        embedding = embed(self.structure, sample)
        columns = np.arange(len(embedding.keys))
        if len(columns) > _MOST_FEATURES:
            guess = self.guesses(sample, 16).mean(axis=1)
            columns = promising_columns(embedding.matrix, guess, _MOST_FEATURES)
        self.keys = tuple(embedding.keys[column] for column in columns)
        self._features = dict(zip(sample, embedding.matrix[:, columns], strict=True))
        # The weight that is expected of each feature.
        variance = self.features(sample).var(axis=0).sum()
        self.relevance = np.full(len(columns), 0.5 / max(variance, 0.25))

    def features(self, schedules: Sequence[Schedule]) -> Floats:
        """A row of zeros and ones for each schedule, with a column for each of `keys`."""
        if fresh := [schedule for schedule in schedules if schedule not in self._features]:
            rows = evaluate(self.keys, self.structure, fresh)
            self._features.update(zip(fresh, rows, strict=True))
        matrix = np.array([self._features[schedule] for schedule in schedules], float)
        return matrix.reshape(len(schedules), len(self.keys))

    def batch(self, schedules: Sequence[Schedule]) -> Batch:
        for schedule in schedules:
            if schedule not in self._tasks:
                self._tasks[schedule] = self.prior.compiler.compile(schedule)
        return Batch.of([self._tasks[schedule] for schedule in schedules])

    def forget(self, schedules: Iterable[Schedule]) -> None:
        for schedule in schedules:
            self._features.pop(schedule, None)
            self._tasks.pop(schedule, None)

    def guesses(self, schedules: Sequence[Schedule], most: int = 1000) -> Floats:
        """Log times on random platforms, a column for each. They owe nothing to any timing."""
        batch = self.batch(schedules)
        count = min(max(_GUESSED_TASKS // len(batch.rows), 16), most)
        unknowns = np.random.default_rng(0).standard_normal((count, self.prior.size))
        return np.log(simulate(batch, self.prior.values(unknowns))).T

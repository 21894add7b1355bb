"""How many schedules a space holds."""

import math
import random
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache
from itertools import islice
from typing import NamedTuple

from dse.core.restrictions import valid_share
from dse.core.schedule import Assignment, Schedule
from dse.core.structure import Structure
from dse.space.base import Fork, Space, all_schedules, follow_path
from dse.space.dag import Dag
from dse.space.generated import GeneratedSpace
from dse.space.recorded import RecordedSpace

# Listing and probing are bounded in forks taken, so that they take seconds for any program.
_LISTING_FORKS = 600_000
_PROBING_FORKS = 60_000
_OPTIONS_PER_FORK = 20  # So many options cost as much as one fork.
_WEIGHED_OPTIONS = 4_000  # A wider fork would take too long to weigh.


class Size(NamedTuple):
    log10: float
    exact: int | None = None

    def __str__(self) -> str:
        if self.exact is not None:
            return f"{self.exact:,}"
        if self.log10 >= 16:
            return f"about 1e{round(self.log10)} (a rough estimate)"
        digits, exponent = f"{10**self.log10:.1e}".split("e")
        return f"about {digits}e{int(exponent)} (an estimate)"


def estimate(space: Space, forks: int = _PROBING_FORKS) -> tuple[float, int]:
    """Knuth's estimate of log10 of the count, from random walks, and the longest walk's length."""
    rng = random.Random(0)
    dags = cache(lambda choices: Dag(space.structure, choices))
    logs: list[float] = []
    depth, work = 1, 0.0
    while work < forks:
        probe = _Probe(dags, rng)
        _, _, widths = follow_path(space, (), probe.choose)
        logs.append(probe.log10)
        depth = max(depth, len(widths))
        work += 1 + len(widths) + sum(widths) / _OPTIONS_PER_FORK
    top = max(logs)
    return top + math.log10(sum(10 ** (log - top) for log in logs) / len(logs)), depth


class _Probe:
    """One walk, with log10 of the inverse of its probability.

    An op is launched in proportion to the ops that it holds up, itself included, which is its
    exact share of the orders if the DAG is a forest. Even odds undercount by many powers of ten.
    """

    def __init__(self, dags: Callable[[Assignment], Dag], rng: random.Random) -> None:
        self.log10 = 0.0
        self._dags = dags
        self._rng = rng
        self._made: Assignment = ()

    def choose(self, fork: Fork) -> int:
        count = len(fork.options)
        if fork.kind == "launch" and 1 < count <= _WEIGHED_OPTIONS:
            below = self._dags(self._made).descendant_counts
            offers = Counter(op for op, _ in fork.options)
            weights = [(1 + below[op]) / offers[op] for op, _ in fork.options]
            [option] = self._rng.choices(range(count), weights)
            self.log10 += math.log10(sum(weights) / weights[option])
            return option
        option = self._rng.randrange(count)
        self.log10 += math.log10(count)
        if fork.kind == "decide":
            self._made += ((fork.subject, fork.options[option]),)
        return option


def listed(space: Space) -> tuple[Schedule, ...] | None:
    """Every schedule, or None if there are too many to list in a second or two."""
    if isinstance(space, RecordedSpace):
        return space.schedules
    return listed_space(space.structure, space.streams)


@lru_cache(4)
def listed_space(structure: Structure, streams: int) -> tuple[Schedule, ...] | None:
    """Kept, since the search and then the report both need it."""
    space = GeneratedSpace(structure, streams)
    log10, depth = estimate(space, _PROBING_FORKS // 20)
    limit = _LISTING_FORKS // depth
    if log10 > math.log10(2 * limit):
        return None
    schedules = tuple(islice(all_schedules(space), limit + 1))
    return schedules if len(schedules) <= limit else None


def size_of(space: Space) -> Size:
    """An exact count when the space is small, and otherwise an estimate."""
    schedules = listed(space)
    if schedules is None:
        return Size(estimate(space)[0])
    return Size(math.log10(len(schedules)), len(schedules))


def counted(space: Space) -> Size:
    """Like `size_of`, but exact for any number of parameters if there are no choices."""
    structure = space.structure
    share = valid_share(frozenset(structure.restrictions))
    if share is None or any(decision.kind == "choice" for decision in structure.decisions):
        return size_of(space)
    valid = int(share * math.prod(len(decision.values) for decision in structure.decisions))
    each = size_of(GeneratedSpace(replace(structure, decisions=(), restrictions=()), space.streams))
    return Size(each.log10 + math.log10(valid), each.exact and each.exact * valid)

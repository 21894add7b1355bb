"""Drop the conditions that others imply on every schedule of a space, and not just in a sample."""

from collections.abc import Sequence

import numpy as np

from dse.core.schedule import Schedule
from dse.core.structure import Structure
from dse.features.evaluation import meets
from dse.features.keys import Answer, Key, moments_of


def simplify(
    paths: Sequence[Sequence[Answer]], structure: Structure, space: Sequence[Schedule] | None
) -> list[list[Answer]]:
    """Each path of a tree with fewer conditions, selecting the same schedules.

    Give `space` only if it lists every schedule; then nothing implied is left. Without it, only
    looser bounds on a count are dropped. To reason from the DAG would drop under 1% more.
    """
    if space is None:
        return list(map(_tightest_bounds, paths))
    answers = list({answer for path in paths for answer in path})
    met = dict(zip(answers, meets(answers, structure, space).T, strict=True))
    simplified = []
    for path in paths:
        kept = list(path)
        # Conditions on syncs are the hardest to read, so they are the first to go.
        for answer in sorted(path, key=lambda answer: -_syncs_in(answer[0])):
            others = [each for each in kept if each != answer]
            if others and met[answer][np.all([met[each] for each in others], axis=0)].all():
                kept = others
        simplified.append(kept)
    return simplified


def _tightest_bounds(path: Sequence[Answer]) -> list[Answer]:
    """A tree never asks what it knows, so its last bound on a side of a count is the tightest."""
    latest = {}
    for key, truth in path:
        is_count = key[0] in ("shares", "spread", "syncs")
        subject = (*key[:2], *key[3:]) if is_count else key
        latest[subject, truth] = key, truth
    return list(latest.values())


def _syncs_in(key: Key) -> int:
    if key[0] != "before":
        return int(key[0] in ("waits", "late_waits"))
    return sum(moment.kind != "run" for moment in moments_of(key))

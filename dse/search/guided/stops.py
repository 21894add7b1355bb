"""The schedules on the way to the best one, whose times part its gain into edits."""

import numpy as np

from dse.core.schedule import Schedule
from dse.edits.change import Change, is_direct
from dse.model.surrogate.learner import Learner
from dse.search.guided.tree import EditTree

_WORTH_TIMING = 0.01  # The predicted gain, in log time, that makes a stop on the way to the best.
_MOST_TRIED = 16  # Parts of a path that are tried for leaving out at once.


def stops(tree: EditTree, learner: Learner, best: Schedule) -> list[Schedule]:
    """The one with the largest gain comes first."""
    path = [tree.start, *reversed(_way_back(tree, learner, best))]
    logs = dict(zip(path, learner.predict(path).mean, strict=True))
    last, gains = tree.start, {}
    for each in path[1:]:
        if logs[last] - logs[each] > _WORTH_TIMING:
            gains[each] = logs[last] - logs[each]
            last = each
    return sorted(gains, key=gains.__getitem__, reverse=True)


def _way_back(tree: EditTree, learner: Learner, best: Schedule) -> list[Schedule]:
    """Straighten the path to a schedule, and take out the least missed part, again and again.

    A path's moves may cancel in part, since each takes along the ops that are tied to its own.
    """
    builder = tree.builder
    whole = Change(builder, tree.start, best)
    parts, way = whole.parts, [best]
    while len(parts) > 1:
        left, options = Change(builder, tree.start, way[-1]), {}
        # The parts of a long path go in batches, which bounds the schedules to be built.
        for batch in np.array_split(np.arange(len(parts)), min(len(parts), _MOST_TRIED)):
            fewer = [part for index, part in enumerate(parts) if index not in batch]
            stop = builder.schedule(tree.replay(whole.moves(fewer)).sketch)
            if stop is None:
                continue
            first, rest = Change(builder, tree.start, stop), Change(builder, stop, way[-1])
            if is_direct(left, first, rest):
                options[stop] = fewer
        if not options:
            break
        way.append(list(options)[np.argmin(learner.predict(list(options)).mean)])
        parts = options[way[-1]]
    return way[1:]

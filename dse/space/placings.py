"""Give an order and its streams their syncs."""

from collections.abc import Iterator

from dse.core.schedule import Schedule
from dse.core.structure import Structure
from dse.space.base import Fork, launches
from dse.space.dag import Dag
from dse.space.syncs import with_syncs


def placings(structure: Structure, schedule: Schedule) -> Iterator[Schedule]:
    """Safe placings of the syncs for a schedule's launches, whose own syncs are ignored.

    The first holds up the least work: each event is recorded right after the op that it is for, and
    waited for right before the op that needs it. But a sync also takes the host some time, which
    only a timing can weigh. So the rest move all syncs of a kind, and then one sync at a time.
    """
    launched = launches(schedule)
    needs = Dag(structure, schedule.choices).needs(launched)

    def placed(late: set[str], moved: int = -1, by: int = 0) -> tuple[Schedule, list[int]]:
        """With each fork's width. Syncs of the `late` kinds come last, and the others first."""
        widths: list[int] = []

        def choose(fork: Fork) -> int:
            inward = by if len(widths) == moved else 0
            widths.append(len(fork.options))
            return len(fork.options) - 1 - inward if fork.kind in late else inward

        steps = with_syncs(launched, needs, choose, early_records=True)
        return Schedule.of(steps, schedule.choices, schedule.parameters), widths

    first, widths = placed({"wait"})
    yield first
    variations = [({"record", "wait"}, -1, 0), (set(), -1, 0)]
    for by in range(1, max(widths, default=0)):
        variations += [({"wait"}, fork, by) for fork, width in enumerate(widths) if by < width]
    seen = {first}
    for variation in variations:
        if (candidate := placed(*variation)[0]) not in seen:
            seen.add(candidate)
            yield candidate

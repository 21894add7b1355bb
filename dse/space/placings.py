"""Give an order and its streams their syncs."""

from collections.abc import Iterator, Mapping

from dse.core.schedule import Schedule
from dse.core.structure import Structure
from dse.space.base import Fork, answered, launches
from dse.space.dag import Dag
from dse.space.syncs import SyncPlacer


def placings(structure: Structure, schedule: Schedule) -> Iterator[Schedule]:
    """Safe placings of the syncs for a schedule's launches, whose own syncs are ignored.

    The first holds up the least work: each event is recorded right after the op that it is for, and
    waited for right before the op that needs it. But a sync also takes the host some time, which
    only a timing can weigh. So the rest move all syncs of a kind, and then one sync at a time.
    """
    predecessors = Dag(structure, schedule.choices).needs(launches(schedule))

    def placed(
        lateness: Mapping[str, float], moved: int = -1, by: int = 0
    ) -> tuple[Schedule, list[int]]:
        walk = SyncPlacer(launches(schedule), early_records=True).walk(predecessors)
        widths: list[int] = []

        def choose(fork: Fork) -> int:
            option = round(lateness[fork.kind] * (len(fork.options) - 1))
            if len(widths) == moved:
                option += by if fork.kind == "record" else -by
            widths.append(len(fork.options))
            return option

        return Schedule.of(answered(walk, choose), schedule.choices, schedule.parameters), widths

    def candidates() -> Iterator[Schedule]:
        loosest = {"record": 0, "wait": 1}
        first, widths = placed(loosest)
        yield first
        for lateness in (1, 0):
            yield placed({"record": lateness, "wait": lateness})[0]
        for by in range(1, max(widths, default=0)):
            yield from (placed(loosest, i, by)[0] for i, width in enumerate(widths) if by < width)

    seen = set()
    for candidate in candidates():
        if candidate not in seen:
            seen.add(candidate)
            yield candidate

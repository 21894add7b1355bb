"""The schedule that edits start from, where the user gave none."""

from collections.abc import Iterable

from dse.core.schedule import Schedule
from dse.core.structure import Structure


def plainest(structure: Structure, schedules: Iterable[Schedule]) -> Schedule | None:
    """The nearest to default values, one stream, the written order and late syncs."""
    place = {op: index for index, op in enumerate(structure.op_names)}
    defaults = {(decision.name, decision.default) for decision in structure.decisions}

    def oddness(schedule: Schedule) -> tuple[object, ...]:
        changed = len({*schedule.choices, *schedule.parameters} - defaults)
        order = [place[op] for op in schedule.order]
        late_syncs = [step.op is None for step in schedule.steps]
        return changed, schedule.stream_count, order, late_syncs, repr(schedule[1:])

    return min(schedules, key=oddness, default=None)

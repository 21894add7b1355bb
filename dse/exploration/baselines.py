"""The schedules that every run measures first: the program as written, and the user's own."""

from dataclasses import replace
from itertools import islice

from dse.core.schedule import MAX_STREAMS, Schedule, Step, streams_by_op, without_syncs
from dse.core.trial import Proposal
from dse.errors import ProgramError, unknown_name
from dse.program.edges import infer_edges
from dse.program.planning.plan import Plan
from dse.program.statements import Baseline
from dse.space.base import Space
from dse.space.checker import violations
from dse.space.encoding import arrange
from dse.space.generated import GeneratedSpace
from dse.space.placings import placings

# The first three placings differ most. Further ones move one sync each, and must wait for budget.
_FIRST_PLACINGS, _MOST_PLACINGS, _BUDGET_PER_PLACING = 3, 12, 12


def baselines(plan: Plan, space: Space, budget: int = 1) -> list[Proposal]:
    """A baseline that leaves its syncs to us comes in several placings, and the fastest counts."""
    proposals = [Proposal(arrange(space), "written")]
    if (baseline := plan.draft.baseline) is not None:
        try:
            schedule = _baseline_schedule(plan, baseline)
        except ValueError as error:
            raise ProgramError(
                f"The baseline at {baseline.source} cannot be used. {error}"
            ) from None
        if schedule != without_syncs(schedule):
            proposals.append(Proposal(schedule, "baseline"))
        else:
            wanted = max(budget // _BUDGET_PER_PLACING, _FIRST_PLACINGS)
            count = min(wanted, _MOST_PLACINGS, max(budget // 4, 1))
            for placed in islice(placings(plan.structure, schedule), count):
                proposals.append(Proposal(placed, "baseline", {"any_syncs": True}))
    return proposals[:1] + [each for each in proposals if each.schedule != proposals[0].schedule]


def _baseline_schedule(plan: Plan, baseline: Baseline) -> Schedule:
    """It has syncs only if the user's own can be kept."""
    # The user wrote it with no thought of staging, and is not bound by --streams.
    direct = replace(
        plan.structure,
        ops=tuple(op for op in plan.structure.ops if not op.staging),
        edges=tuple(infer_edges(plan.draft.statements, plan.draft.constraints)),
    )
    decisions = {decision.name: decision for decision in direct.decisions}
    for name, value in baseline.decisions.items():
        if name not in decisions:
            raise unknown_name("choice or parameter", name, decisions)
        if value not in decisions[name].values:
            raise ProgramError(f"{value!r} is not one of the values of {name}.")
    made = direct.complete(baseline.decisions)
    ops = {op.name: op for op in direct.active_ops(made)}
    steps = []
    for step in baseline.steps:
        if step.op is not None and step.op not in ops:
            raise unknown_name("op", step.op, ops)
        if step.op is not None and ops[step.op].on_stream and step.stream is None:
            step = Step.run(step.op, ops[step.op].pin or 0)
        steps.append(step)
    given = Schedule.of(steps, *direct.split(made))
    has_syncs = len(given.order) < len(steps)
    if problems := violations(direct, given if has_syncs else _fully_synced(given)):
        raise ProgramError(" ".join(problems[:3]))
    staged = plan.structure.active_ops(made)
    if has_syncs and len(staged) == len(ops):
        return given
    streams = streams_by_op(given)
    # Staging copies go first, so each is launched as soon as it can be.
    order = [*(op.name for op in staged if op.staging), *given.order]
    return without_syncs(arrange(GeneratedSpace(plan.structure, MAX_STREAMS), made, order, streams))


def _fully_synced(schedule: Schedule) -> Schedule:
    steps = []
    for step in schedule.steps:
        steps.append(step)
        if step.stream is not None:
            steps += [Step.record(0, step.stream), Step.host_wait(0)]
    return Schedule.of(steps, schedule.choices, schedule.parameters)

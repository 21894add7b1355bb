"""A finished program: checked, staged if need be, and with its DAG."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from dse.core.schedule import Assignment, Value
from dse.core.structure import KEPT, POLLING, Op, Structure, holds
from dse.core.wiring import Wiring
from dse.errors import ProgramError
from dse.program.buffers import Buffer, contains, overlap, whole
from dse.program.builder.program import Program
from dse.program.edges import infer_edges
from dse.program.kernels import parameters_in, prototype_of
from dse.program.parameters import parameters_of
from dse.program.planning.concurrency import exclusions_of, pins_of, priorities_of
from dse.program.planning.cuts import with_cuts
from dse.program.planning.footprint import memory_restrictions
from dse.program.planning.inputs import check_inputs
from dse.program.planning.membership import placed
from dse.program.planning.mistakes import check_acyclic, check_staged_names, check_statements
from dse.program.planning.slivers import slivers_of
from dse.program.planning.staging import Staging, stage
from dse.program.planning.values import with_values_taken
from dse.program.statements import Draft, HostCall, Launch, Statement

# Past this many combinations of alternatives, a sample is checked at once and the rest when run.
_CHECKED_COMBINATIONS = 128


@dataclass(frozen=True)
class Plan:
    """One rank's share. `structure` is the same on all of them."""

    draft: Draft
    statements: tuple[Statement, ...]
    structure: Structure
    staging: Staging
    wiring: Wiring | None = None  # Of all ranks. Only rank 0 has it.
    warnings: tuple[str, ...] = ()  # About the program, from all ranks.

    def active(self, choices: Assignment) -> dict[str, Statement]:
        chosen = dict(choices)
        return {each.op.name: each for each in self.statements if holds(each.op.when, chosen)}

    def carried(self, choices: Assignment) -> list[Buffer]:
        """The inputs that an iteration reads and then changes, so that the next would differ."""
        read: dict[Buffer, list[Buffer]] = defaultdict(list)
        written: dict[Buffer, list[Buffer]] = defaultdict(list)
        carried: dict[Buffer, None] = {}
        # A cut changes nothing of this, though its pieces meet in other ways.
        for statement in dict.fromkeys(s.piece_of or s for s in self.active(choices).values()):
            for buffer in statement.reads:
                if not any(contains(done, buffer) for done in written[whole(buffer)]):
                    read[whole(buffer)].append(buffer)
            for buffer in statement.writes:
                root = whole(buffer)
                if statement.fills:
                    written[root].append(buffer)
                if root.initial is not None and any(overlap(buffer, r) for r in read[root]):
                    carried[root] = None
        return list(carried)


def finish(
    program: Program, staging: Staging = "none", comm: Any = None, checked: bool = True
) -> Plan:
    """Check the program under its alternatives, and infer its DAG.

    `comm` is what the program was given, and all its ranks must make this call. `checked` is
    False where no answer will be compared, as on sim.
    """
    draft = placed(program._draft, comm)
    for choices in _combinations(draft):
        check_statements(draft, choices)
    check_inputs(draft)
    restrictions = (*draft.restrictions, *memory_restrictions(draft))
    draft = with_cuts(draft, comm, checked)
    statements = tuple(with_values_taken(stage(draft.statements, staging)))
    check_staged_names(statements)
    pins, priorities, exclusions = pins_of(draft), priorities_of(draft), exclusions_of(draft)
    slivers = slivers_of(statements)
    sizes = Counter(group for group, _ in {(each.op.group, each.op.name) for each in statements})
    ops = tuple(
        replace(
            op,
            touched=_touched(statement),
            slivers=tuple(slivers.get(statement.op, {}).items()),
            pin=pins.get(statement.op),
            group=op.group if sizes[op.group] > 1 else None,
            excludes=tuple(sorted(exclusions[op.name])),
            priority=priorities.get(statement.op),
            parameters=(*op.parameters, *filter(None, [priorities.get(statement.op)])),
        )
        for statement in statements
        for op in _variants(statement, POLLING in draft.decisions)
    )
    used = {name for op in ops for name in (*op.parameters, *dict(op.when))}
    if POLLING in draft.decisions.keys() - used:
        raise ProgramError(f"{draft.name} allows polling, but has no transfer to poll for.")
    for name in draft.decisions.keys() - used:
        raise ProgramError(f"{name} is declared, but no op uses it.")
    for name in used - draft.decisions.keys():
        raise ProgramError(f"The parameter {name} belongs to another program.")
    edges = tuple(infer_edges(statements, draft.constraints))
    decisions = tuple(draft.decisions.values())
    structure = Structure(draft.name, ops, edges, decisions, restrictions=restrictions)
    check_cycles(draft, structure)
    return Plan(draft, statements, structure, staging)


def _touched(statement: Statement) -> float | None:
    """What a kernel or host op moves if it reads and writes each declared cell once."""
    if statement.piece_of is not None:
        return (_touched(statement.piece_of) or 0) * statement.op.portion
    buffers = [*set(statement.reads), *set(statement.writes)]
    if not buffers or not isinstance(statement.action, Launch | HostCall):
        return None
    return float(sum(buffer.nbytes for buffer in buffers))


def check_cycles(draft: Draft, structure: Structure) -> None:
    # Inferred edges all point down the page, so only order() can close a cycle.
    if draft.constraints:
        for choices in _combinations(draft):
            check_acyclic(draft, structure, structure.complete(choices))


def _combinations(draft: Draft) -> Iterator[Mapping[str, Value]]:
    # Rival kernels have the same reads and writes, and deleting a sync only takes edges away.
    choices = {
        name: decision
        for name, decision in draft.decisions.items()
        if decision.kind == "choice" and decision.op is None and not decision.of_syncs
    }
    kept = {name: KEPT for name, decision in draft.decisions.items() if decision.of_syncs}
    values = [decision.values for decision in choices.values()]
    if math.prod(map(len, values)) <= _CHECKED_COMBINATIONS:
        yield from (kept | dict(zip(choices, each, strict=True)) for each in product(*values))
        return
    rng = random.Random(0)
    for when in dict.fromkeys(statement.op.when for statement in draft.statements):
        drawn = {name: rng.choice(decision.values) for name, decision in choices.items()}
        yield kept | drawn | dict(when)


def _variants(statement: Statement, may_poll: bool) -> Iterator[Op]:
    op, action = statement.op, statement.action
    if isinstance(action, HostCall):
        names = parameters_of(action.arguments)
        yield replace(op, parameters=names, function=prototype_of(action.function))
    elif isinstance(action, Launch):
        for key, kernel in action.kernels.items():
            used = parameters_in(kernel, action.arguments, action.threads, action.block)
            when = op.when if key is None else (*op.when, (action.choice, key))
            yield replace(op, when=when, parameters=used, function=prototype_of(kernel))
    elif may_poll and op.kind == "post":
        yield replace(op, parameters=(POLLING,))
    else:
        yield op

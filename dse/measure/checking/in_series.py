"""Whether ops are right when they run one at a time, in the order written. All is collective."""

from collections.abc import Iterator

from dse.core.schedule import Assignment
from dse.measure.checking.answers import Answers, Result
from dse.measure.checking.footprints import Footprints
from dse.measure.checking.key import AnswerKey
from dse.measure.checking.serial import Serial, TrialFailedError
from dse.program.buffers import Buffer
from dse.program.statements import Launch


def wrong_in_series(serial: Serial, key: AnswerKey) -> str:
    """What is wrong with their answer, or with what they change, from either start."""
    ranks = serial.ranks

    def has_results(choices: Assignment) -> bool:
        return ranks.any(any(each.is_of_a_result for each in key.checks.of(choices)))

    if not has_results(serial.choices) and has_results(key.choices):
        return "None of its results exists in the program as written. Name one with expect()."
    busy: set[str] = set()
    for answers in (key.first, key.second):
        footprints, results = _watched(serial, key, answers)
        if problem := ranks.first(footprints.problem):
            return problem
        if ranks.any(stray := footprints.stray):
            again, _ = _watched(serial, key, answers, stray)
            vague = (
                f"An op changed cells of '{stray.name}' that it does not declare." if stray else ""
            )
            return ranks.first(again.problem) or ranks.first(vague)
        if wrong := key.judge(answers, results):
            return " ".join([f"{wrong}.", *_explanations(serial, key, answers)])
        busy |= footprints.busy
    _refuse_idle_rivals(serial, busy)
    return ""


def _watched(
    serial: Serial, key: AnswerKey, answers: Answers, suspect: Buffer | None = None
) -> tuple[Footprints, list[Result]]:
    with serial.memory.altered(*answers.start):
        footprints = Footprints(serial, suspect)
        results, error = key.results(serial, answers, watch=footprints.watch)
        footprints.conclude(altered=answers.start.inputs.keys())
    if error:
        raise TrialFailedError(error)
    return footprints, results


def _refuse_idle_rivals(serial: Serial, busy: set[str]) -> None:
    """A rival that changes no cell on any rank has shown nothing, even if the answer is right."""
    decisions = serial.ranks.binder.plan.draft.decisions
    rivals: dict[str, list[str]] = {}
    for statement in serial.statements:
        action = statement.action
        if not (statement.has_rivals and isinstance(action, Launch)):
            continue
        if serial.made[action.choice] != decisions[action.choice].default:
            rivals.setdefault(action.choice, []).append(statement.op.name)
    if not rivals:
        return
    writing = {each.op.name for each in serial.statements if any(b.size for b in each.writes)}
    of_ranks = serial.ranks.comm.allgather((writing, busy))
    for choice, ops in rivals.items():
        should_write = any(names.intersection(ops) for names, _ in of_ranks)
        if should_write and not any(names.intersection(ops) for _, names in of_ranks):
            raise TrialFailedError(
                f"The kernel '{serial.made[choice]}' of {choice} changes nothing, so it cannot be "
                f"told from one that does nothing. Give the program inputs on which it has work."
            )


def _explanations(serial: Serial, key: AnswerKey, answers: Answers) -> Iterator[str]:
    if answers is key.second:
        yield (
            "That is in a second run, which starts from zeros in place of NaN, and from other "
            "values in inputs that were flat or held their answer already."
        )
    ours, theirs = map(serial.ranks.binder.plan.structure.iterations, (serial.choices, key.choices))
    decisions = serial.ranks.binder.plan.structure.decisions
    cut = [d.cuts for d in decisions if d.cuts and serial.made.get(d.name, d.default) != d.default]
    if cut and serial.choices != key.choices:
        yield f"{' or '.join(cut)} may not allow pieces of its Range, so that cut is not advised."
        return
    if all(each.reference is not None for each in key.checks_of(serial, answers)):
        return
    if ours != theirs:
        yield (
            f"It makes {ours} iterations, against {theirs * key.repeats} of the program as "
            f"written. If those should differ, give each count an expect() with a reference."
        )
    elif serial.made != key.made:
        yield "A buffer that rivals may fill in their own ways belongs in workspace()."
    else:
        yield (
            "With no reference, that is the program as written against its own earlier run. "
            "borrow() the state that changes and list it in its ops, or pass the buffer to "
            "workspace()."
        )

"""Whether ops are right when they run one at a time, in the order written. All is collective."""

from collections import defaultdict
from collections.abc import Iterator

from dse.core.schedule import Assignment
from dse.core.structure import IN_PIECES
from dse.measure.checking.answer_key import AnswerKey
from dse.measure.checking.comparison import Result, Start
from dse.measure.checking.serial import Serial
from dse.measure.checking.stray_writes import WriteWatch
from dse.measure.ranks import TrialFailedError
from dse.program.buffers import Buffer
from dse.program.statements import Launch, Statement


def wrong_in_series(serial: Serial, key: AnswerKey) -> str:
    """What is wrong with their answer, or with what they change, from either start."""
    ranks = serial.ranks

    def has_results(choices: Assignment) -> bool:
        return ranks.any(any(each.is_of_a_result for each in key.checks(choices, key.first)))

    if not has_results(serial.choices) and has_results(key.choices):
        return "None of its results exists in the program as written. Name one with expect()."
    busy: set[str] = set()
    for start in (key.first, key.second):
        writes, stray, results = _watched(serial, key, start)
        if ranks.any(stray) and not ranks.any(writes.problems):
            writes, _, _ = _watched(serial, key, start, suspect=stray)
        vague = f"An op changed cells of '{stray.name}' that it does not declare." if stray else ""
        if problem := ranks.first(next(iter(writes.problems), "")) or ranks.first(vague):
            return problem
        if wrong := key.judge(start, results):
            return " ".join([f"{wrong}.", *_explanations(serial, key, start)])
        busy |= writes.busy
    _refuse_idle_rivals(serial, busy)
    return ""


def _watched(
    serial: Serial, key: AnswerKey, start: Start, suspect: Buffer | None = None
) -> tuple[WriteWatch, Buffer | None, list[Result]]:
    with start.in_memory():
        writes = WriteWatch(serial, suspect)
        results, error = key.run(serial, start, watch=writes.watch)
        stray = writes.stray(altered=start.inputs)
    if error:
        raise TrialFailedError(error)
    return writes, stray, results


def _refuse_idle_rivals(serial: Serial, busy: set[str]) -> None:
    """A rival that changes no cell on any rank has shown nothing, even if the answer is right."""
    defaults = serial.ranks.plan.draft.defaults
    rivals: dict[str, list[Statement]] = defaultdict(list)
    for each in serial.statements:
        if isinstance(each.action, Launch) and each.has_rivals:
            rivals[each.action.choice].append(each)
    for choice, statements in rivals.items():
        if serial.made[choice] == defaults[choice]:
            continue
        should_write = serial.ranks.any(any(part.size for s in statements for part in s.writes))
        if should_write and not serial.ranks.any(busy & {each.op.name for each in statements}):
            raise TrialFailedError(
                f"The kernel '{serial.made[choice]}' of {choice} changes nothing, so it cannot be "
                f"told from one that does nothing. Give the program inputs on which it has work."
            )


def _explanations(serial: Serial, key: AnswerKey, start: Start) -> Iterator[str]:
    if start is key.second:
        yield (
            "That is in a second run, which starts from zeros in place of NaN, and from other "
            "values in inputs that were flat or held their answer already."
        )
    structure, made = serial.ranks.structure, serial.made
    ours, theirs = structure.iterations(serial.choices), structure.iterations(key.choices)
    cut = [d.cuts for d in structure.decisions if d.cuts and made.get(d.name) == IN_PIECES]
    if cut and serial.choices != key.choices:
        yield f"{' or '.join(cut)} may not allow pieces of its Range, so that cut is not advised."
    elif all(each.reference is not None for each in key.checks(serial.choices, start)):
        return
    elif ours != theirs:
        yield (
            f"It makes {ours} iterations, against {theirs * key.repeats} of the program as "
            f"written. If those should differ, give each count an expect() with a reference."
        )
    elif made != dict(key.made):
        yield "A buffer that rivals may fill in their own ways belongs in workspace()."
    else:
        yield (
            "With no reference, that is the program as written against its own earlier run. "
            "borrow() the state that changes and list it in its ops, or pass the buffer to "
            "workspace()."
        )

"""What each rank does once the run is set up: direct it, lead a group, or follow."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from dse import mpi
from dse.core.place import Place
from dse.core.schedule import Schedule, Value
from dse.core.statistic import estimate
from dse.core.trial import Retime, fastest_first
from dse.exploration.playoff import play_off_and_explain
from dse.exploration.ranks.dispatch import Dispatch, Dispatcher, RemoteDispatch
from dse.exploration.ranks.rank_group import RankGroup, examine, fingerprint, retime
from dse.exploration.search import Search
from dse.measure.bench import LiveBench
from dse.measure.heartbeat import StopRequestedError
from dse.measure.ranks import TrialFailedError
from dse.measure.sampling import SHORT_SECONDS
from dse.records.writer import WriteFailedError

_TRIALS_BETWEEN_RETIMES = 8


class _Reference(NamedTuple):
    trial: int
    schedule: Schedule | None  # None if it cannot be re-timed.
    short: bool


def direct(
    search: Search, rank_group: RankGroup, control: mpi.Comm, places: Sequence[Place]
) -> None:
    """Rank 0: the baselines with the first group alone, the search with all, then the play-off."""
    dispatch = Dispatcher(search, control, rank_group.bench.binder.backend.attach)
    rank_group.bench.heartbeat.between_samples = dispatch.restock
    reference = _open(search, dispatch, rank_group)
    mpi.idle_bcast(control, reference)
    if reference is not None:
        dispatch.others = control.Get_size() // len(places) - 1
        search.stop.request(_lead(dispatch, rank_group, reference))
        dispatch.serve_until_all_leave()
        # Each trial of the advice follows from the one before, so the first group times them alone.
        if search.has_work():
            search.stop.request(_lead(dispatch, rank_group, reference))
    try:
        if reason := search.stop.reason():
            raise StopRequestedError(reason)
        if not search.refusal:
            play_off_and_explain(search, rank_group, places)
    except StopRequestedError as request:
        search.cut_short(str(request))
    except TrialFailedError as error:
        search.display.say(f"warning: the last measurements were left out. {error}")
    _note_working_data(search, rank_group)
    rank_group.dismiss()


def assist(rank_group: RankGroup, control: mpi.Comm) -> None:
    """Every other rank."""
    # The first group's followers are busy with the baselines, and join the broadcast after it.
    if rank_group.number == 0:
        rank_group.follow()
    reference = mpi.idle_bcast(control, None)
    if not rank_group.leads:
        rank_group.follow()
        return
    if reference is not None:
        dispatch = RemoteDispatch(control)
        dispatch.leave(_lead(dispatch, rank_group, reference))
    rank_group.dismiss()


def _open(search: Search, dispatch: Dispatcher, rank_group: RankGroup) -> _Reference | None:
    """Trials that run alone: the reference is not yet known, or one may have crashed the job."""

    def alone() -> bool:
        if _nothing_to_check_against(search, rank_group.bench):
            search.ending = "failed"
        return search.has_queued or search.reference is None

    def reference() -> _Reference | None:
        index = search.reference
        if index is None:
            return None
        trial = search.record.trials[index]
        return _Reference(index, trial.schedule, (trial.seconds or 0) <= SHORT_SECONDS)

    steady = True
    try:
        if search.reference is not None:
            search.stage("the check of earlier trials", partial(_check_again, search, rank_group))
        # Before any trial, since even one retried trial may have run on other nodes.
        if (earlier := reference()) and search.has_work():
            check = partial(_follow_drift, dispatch, rank_group, earlier)
            steady = search.stage("the reference", check)
        while alone() and _run_trial(dispatch, rank_group):
            pass
    except StopRequestedError as request:
        search.cut_short(str(request))
    _note_working_data(search, rank_group)  # Now too, since the job may be killed.
    rank_group.dismiss()
    found = reference() if search.has_work() else None
    return found if steady or found is None else found._replace(schedule=None)


def _check_again(search: Search, rank_group: RankGroup) -> None:
    """Try each value that has passed once more, since a fingerprint cannot see all that ops use."""
    trials = search.record.trials
    tried: set[tuple[str, Value]] = set()
    for place, index in enumerate(fastest_first(trials)):
        values = trials[index].schedule.decisions.items()
        if search.stop.reason() or (place > 0 and tried.issuperset(values)):
            continue
        tried.update(values)
        if problem := rank_group.do(examine, trials[index].schedule):
            search.refuse(
                f"{search.journal.folder} cannot be resumed, since trial {index} passed then and "
                f"does not now. {problem}\nSomething that the ops use has changed, such as a file "
                f"that they open. Put it back, or choose another --out."
            )
            return


def _note_working_data(search: Search, rank_group: RankGroup) -> None:
    try:
        search.journal.note_working_data(rank_group.do(fingerprint))
    except WriteFailedError as error:
        search.cut_short(str(error))


def _nothing_to_check_against(search: Search, bench: LiveBench) -> bool:
    return any(
        trial.purpose == "written" and trial.status != "ok" and bench.checker.needs_the_written
        for trial in search.record.trials[:1]
    )


def _lead(dispatch: Dispatch, rank_group: RankGroup, reference: _Reference) -> str:
    """Time schedules until there are no more. If a rank asks to stop, returns its reason."""
    trials = 0
    try:
        _follow_drift(dispatch, rank_group, reference)
        while _run_trial(dispatch, rank_group, reference.schedule if reference.short else None):
            trials += 1
            if trials % _TRIALS_BETWEEN_RETIMES == 0:
                _follow_drift(dispatch, rank_group, reference)
        if trials % _TRIALS_BETWEEN_RETIMES:
            _follow_drift(dispatch, rank_group, reference)
    except StopRequestedError as request:
        return str(request)
    return ""


def _follow_drift(dispatch: Dispatch, rank_group: RankGroup, reference: _Reference) -> None:
    if reference.schedule is not None:
        with suppress(TrialFailedError):
            samples = rank_group.do(retime, reference.schedule)
            seconds, group = estimate(samples)[0], rank_group.number
            dispatch.retimed(Retime(reference.trial, "drift", seconds, samples, 0, group))


def _run_trial(dispatch: Dispatch, rank_group: RankGroup, beside: Schedule | None = None) -> bool:
    proposal = dispatch.take(rank_group.number)
    if proposal is not None:
        trial = rank_group.do(LiveBench.measure, proposal.schedule, beside)
        dispatch.finish(proposal, trial, rank_group.number)
    return proposal is not None

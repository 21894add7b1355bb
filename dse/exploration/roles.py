"""What each rank does once the run is set up: direct it, lead a group, or follow."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from dse import mpi
from dse.cluster.placement import Place
from dse.core.schedule import Schedule
from dse.core.trial import Retime
from dse.exploration.desk import Desk, FrontDesk, RemoteDesk
from dse.exploration.finale import finale
from dse.exploration.search import Search
from dse.exploration.team import Team, retime
from dse.measure.bench import LiveBench, TrialFailedError
from dse.measure.estimate import SHORT_SECONDS, estimate
from dse.measure.pulse import StopRequestedError

_TRIALS_BETWEEN_RETIMES = 8


class _Reference(NamedTuple):
    trial: int
    schedule: Schedule | None  # None if it cannot be re-timed.
    short: bool


def direct(search: Search, team: Team, control: mpi.Comm, places: Sequence[Place]) -> None:
    """Rank 0: the opening with the first group alone, the search with all, then the finale."""
    desk = FrontDesk(
        search, control, control.Get_size() // len(places), team.bench.binder.backend.attach
    )
    team.bench.pulse.between_samples = desk.restock
    reference = _open(search, desk, team)
    mpi.idle_bcast(control, reference)
    if reference is not None:
        with desk.open_to_all():
            _lead(desk, team, reference)
    try:
        if reason := search.stop.reason():
            raise StopRequestedError(reason)
        finale(search, team, places)
    except StopRequestedError as request:
        search.cut_short(str(request))
    except TrialFailedError as error:
        search.display.say(f"warning: the last measurements were left out. {error}")
    team.dismiss()


def assist(team: Team, control: mpi.Comm) -> None:
    """Every other rank."""
    # The first group's followers are busy with the opening, and join the broadcast after it.
    if team.number == 0:
        team.follow()
    reference = mpi.idle_bcast(control, None)
    if not team.leads:
        team.follow()
        return
    if reference is not None:
        _lead(RemoteDesk(control), team, reference)
    team.dismiss()


def _open(search: Search, desk: FrontDesk, team: Team) -> _Reference | None:
    """Trials that run alone: the reference is not yet known, or one may have crashed the job."""

    def alone() -> bool:
        if _nothing_to_check_against(search, team.bench):
            search.ending = "failed"
        return search.in_opening or search.reference is None

    def reference() -> _Reference | None:
        index = search.reference
        if index is None:
            return None
        trial = search.record.trials[index]
        return _Reference(index, trial.schedule, (trial.seconds or 0) <= SHORT_SECONDS)

    steady = True
    try:
        # First of all, since even one retried trial may have run on other nodes.
        if (earlier := reference()) and search.has_work():
            steady = search.stage("the reference", partial(_follow_drift, desk, team, earlier))
        while alone() and _run_trial(desk, team):
            pass
    except StopRequestedError as request:
        search.cut_short(str(request))
    team.dismiss()
    found = reference() if search.has_work() else None
    return found if steady or found is None else found._replace(schedule=None)


def _nothing_to_check_against(search: Search, bench: LiveBench) -> bool:
    return any(
        trial.purpose == "written"
        and trial.status != "ok"
        and any(e.reference is None for e in bench.binder.plan.expectations(trial.schedule.choices))
        for trial in search.record.trials[:1]
    )


def _lead(desk: Desk, team: Team, reference: _Reference) -> None:
    stop_reason, trials = "", 0
    try:
        _follow_drift(desk, team, reference)
        while _run_trial(desk, team, reference.schedule if reference.short else None):
            trials += 1
            if trials % _TRIALS_BETWEEN_RETIMES == 0:
                _follow_drift(desk, team, reference)
        if trials % _TRIALS_BETWEEN_RETIMES:
            _follow_drift(desk, team, reference)
    except StopRequestedError as request:
        stop_reason = str(request)
    desk.leave(stop_reason)


def _follow_drift(desk: Desk, team: Team, reference: _Reference) -> None:
    if reference.schedule is not None:
        with suppress(TrialFailedError):
            samples = team.do(retime, reference.schedule)
            seconds, _ = estimate(samples)
            desk.retimed(Retime(reference.trial, "drift", seconds, samples, 0, team.number))


def _run_trial(desk: Desk, team: Team, beside: Schedule | None = None) -> bool:
    proposal = desk.take(team.number)
    if proposal is not None:
        desk.finish(proposal, team.do(LiveBench.measure, proposal.schedule, beside), team.number)
    return proposal is not None

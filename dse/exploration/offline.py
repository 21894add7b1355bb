"""Explore with no MPI job: on a simulated platform, or on recorded times."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from dse.cluster.stop import Stop, allocation_left
from dse.core.digest import digest
from dse.core.drift import corrected_trials
from dse.core.record import Header
from dse.core.schedule import Schedule
from dse.core.trial import Proposal, Trial
from dse.errors import InputError
from dse.exploration.baselines import baselines
from dse.exploration.building import Built, build_without_mpi
from dse.exploration.headers import library_versions, program_header
from dse.exploration.options import Options
from dse.exploration.progress import Display
from dse.exploration.search import Outcome, Search
from dse.exploration.warm_start import warmed
from dse.records.source import open_source, read_source
from dse.records.writer import Journal
from dse.space.base import Space
from dse.space.recorded import RecordedSpace, space_of

DEFAULT_RANKS = 2
_Bench = Callable[[Schedule], Trial]


def simulate(options: Options, stop: Stop) -> Outcome:
    from dse.measure.sim import SimBench, choose_platform, guess_warnings
    from dse.model.timeline.platform import DEFAULTS
    from dse.model.timeline.platform_file import stored_platform

    ranks = options.ranks or DEFAULT_RANKS
    with stop.cutting_short():
        plan, settings, digests = build_without_mpi(options, ranks, checked=False)
    path = options.platform
    recording = open_source(path) if path is not None and _is_recording(path) else None
    platform = choose_platform(plan.structure, recording or path)
    guesses = guess_warnings(plan.structure, platform)
    plan = replace(plan, warnings=(*plan.warnings, *guesses))
    described = platform.to_json()
    # A fit differs in its last digits from one machine to the next, so its data is compared.
    identity = _times_digest(recording.trials) if recording else digest([described])
    environment = {
        "platform": DEFAULTS | described,
        "libraries": library_versions(),
        "checked": "No answer or edge is checked: confirm on cpu or cuda.",
    }
    built = Built(plan, settings, {**digests, "platform": identity})
    header = program_header(options, built, environment, backend="sim", ranks=ranks)
    space = space_of(header)

    def bench_for(stored: Header) -> _Bench:
        # From what the run began with, so that a resume's times compare with its earlier ones.
        platform = stored_platform(stored)
        return SimBench(stored.structure, platform, options.seed, stored.wiring, ranks).measure

    first = baselines(plan, space, options.task(space).budget)
    return _explore(options, header, space, first, bench_for, stop)


def replay(options: Options, stop: Stop) -> Outcome:
    assert options.replay is not None
    source = read_source(options.replay)
    for warning in source.warnings:
        Display(options.progress).say(f"warning: {warning}")
    original = source.record.header
    trials = {trial.schedule: trial for trial in corrected_trials(source.record)}
    if not trials:
        raise InputError(f"{options.replay} holds no trial to replay.")
    space = RecordedSpace(original.structure, trials)
    origin = original.environment.get("origin") or f"first {original.provenance}"
    header = replace(
        original,
        backend="replay",
        program=str(options.replay),
        fingerprint={"recording": _times_digest(source.record.trials)},
        strategy=options.strategy,
        goal=options.goal,
        seed=options.seed,
        groups=1,
        environment={"origin": origin, "libraries": library_versions()},
        candidates=space.schedules,
    )
    own = [t for t in trials.values() if t.purpose in ("written", "baseline")]
    first = [Proposal(trial.schedule, trial.purpose, trial.notes) for trial in own]
    return _explore(options, header, space, first, lambda _: trials.__getitem__, stop)


def _is_recording(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            start = file.read(2**16)
    except OSError:
        return path.is_dir()
    return path.suffix in (".json", ".jsonl", ".gz", ".csv") or b'|{"' in start


def _times_digest(trials: Sequence[Trial]) -> str:
    return digest(sorted(repr((trial.schedule, trial.seconds)) for trial in trials))


def _explore(
    options: Options,
    header: Header,
    space: Space,
    first: Sequence[Proposal],
    bench_for: Callable[[Header], _Bench],
    stop: Stop,
) -> Outcome:
    stop.before_allocation_ends(allocation_left())
    folder = options.folder(header.ranks)
    header = warmed(header, options.from_run, folder)
    task = options.task(space, header.warm_start)
    with closing(Journal(folder, header)) as journal:
        measure = bench_for(journal.record.header)
        search = Search(journal, task, options, stop)
        search.begin(first)
        while (proposal := search.propose()) is not None:
            search.finish(proposal, measure(proposal.schedule))
        return search.conclude()

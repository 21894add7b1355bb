"""Set up an exploration on real ranks. All of them run `explore_live`; only rank 0 writes."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

from dse import mpi
from dse.cluster.placement import placement_warnings, refuse_split_launch, survey
from dse.cluster.stop import Stop, allocation_left
from dse.cluster.together import together
from dse.core.place import Place
from dse.errors import InputError
from dse.execute.backends.choose import Chosen
from dse.execute.binding import Binder
from dse.exploration.baselines import baselines
from dse.exploration.building import Built, build_on
from dse.exploration.faults.alarms import AlarmBox
from dse.exploration.faults.watchdog import Watchdog
from dse.exploration.headers import library_versions, program_header
from dse.exploration.options import Options
from dse.exploration.ranks import roles
from dse.exploration.ranks.rank_group import RankGroup
from dse.exploration.search import Outcome, Search
from dse.exploration.warm_start import warmed
from dse.measure.bench import LiveBench
from dse.measure.checking.compared import summary
from dse.measure.heartbeat import Heartbeat
from dse.records.reader import stored_header
from dse.records.writer import Journal
from dse.space.recorded import space_of


def explore_live(options: Options, stop: Stop) -> Outcome:
    mpi.ask_for_threads("serialized" if options.groups > 1 else "funneled")
    world = mpi.api().COMM_WORLD
    refuse_split_launch(world)
    rank, group_size = world.Get_rank(), _group_size(world.Get_size(), options.groups)
    with ExitStack() as cleanup:

        def private(comm: mpi.Comm) -> mpi.Comm:
            cleanup.callback(comm.Free)
            return comm

        meeting, control = private(world.Dup()), private(world.Dup())
        comm = private(world.Split(rank // group_size, rank))
        messages = private(comm.Dup())
        folder = options.folder(group_size)
        with together(meeting):
            earlier = stored_header(folder) if rank == 0 else None
        with stop.cutting_short(), together(meeting):
            built, chosen = build_on(options, world, comm, world.bcast(earlier))
            cleanup.callback(chosen.backend.close)
        places = survey(world, chosen.backend)
        checked, search = summary(built.plan, comm), None
        stop.before_allocation_ends(mpi.idle_bcast(world, allocation_left() if rank == 0 else None))
        with together(meeting):
            if rank == 0:
                search = _open_search(options, built, chosen, places, checked, stop, cleanup)
        alarms = cleanup.enter_context(closing(AlarmBox(folder, world)))
        heartbeat = Heartbeat(stop.reason)
        binder = cleanup.enter_context(closing(Binder(built.plan, chosen.backend, messages)))
        rank_group = RankGroup(LiveBench(binder, comm, heartbeat), rank // group_size)
        with Watchdog(alarms, heartbeat, stop, options.hang_timeout, search).watching():
            if search is not None:
                roles.direct(search, rank_group, control, places[:group_size])
            else:
                roles.assist(rank_group, control)
        with together(meeting):
            outcome = search.conclude() if search else None
        shared: Outcome = world.bcast(outcome and replace(outcome, report=""))
        return outcome or shared


def _group_size(ranks: int, groups: int) -> int:
    if ranks % groups:
        raise InputError(f"{ranks} ranks cannot be split into {groups} equal groups.")
    if groups > 1 and not mpi.threads_may_call():
        raise InputError(
            "--groups needs MPI_THREAD_SERIALIZED, which this MPI did not grant. "
            "On a Cray, set MPICH_MAX_THREAD_SAFETY=serialized."
        )
    return ranks // groups


def _open_search(
    options: Options,
    built: Built,
    chosen: Chosen,
    places: Sequence[Place],
    checked: str,
    stop: Stop,
    cleanup: ExitStack,
) -> Search:
    backend, ranks = chosen.backend.name, len(places) // options.groups
    hosts = list(dict.fromkeys(place.host for place in places))
    environment = {
        "hosts": hosts,
        "devices": [place.device for place in places],
        "libraries": {**library_versions(), "MPI": mpi.library()},
        "backend_reason": chosen.why,
        "checked": checked,
    }
    executor = chosen.backend.executor.name
    header = program_header(
        options, built, environment, backend=backend, executor=executor, ranks=ranks
    )
    header = warmed(header, options.from_run, options.folder(ranks))
    space = space_of(header)
    task = options.task(space, header.warm_start)
    first = baselines(built.plan, space, task.budget)
    journal = cleanup.enter_context(closing(Journal(options.folder(ranks), header)))
    search = Search(journal, task, options, stop)
    noun = "rank" if len(places) == 1 else "ranks"
    staged = "" if header.staging == "none" else ", with messages staged through host memory"
    search.display.tell(
        f"exploring {header.structure.name} on {len(places)} {noun} "
        f"and the {backend} backend ({chosen.why}){staged}"
    )
    warnings = placement_warnings(places, backend, header.streams)
    if backend == "cpu" and any(op.priority for op in header.structure.ops):
        warnings.append(
            "Streams have no priority on the cpu backend. It checks that each setting gives the "
            "right answer, but cannot show what a high priority gains. Use cuda, or sim to predict."
        )
    search.begin(first, hosts=hosts, warnings=warnings)
    return search

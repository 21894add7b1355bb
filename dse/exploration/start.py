"""Where an exploration runs: with no MPI, in the job that this process is of, or in a new one."""

from typing import TYPE_CHECKING

from dse.cluster.launcher_env import launched_size
from dse.cluster.stop import Stop
from dse.errors import InputError
from dse.exploration.options import Options

if TYPE_CHECKING:
    from dse.exploration.search import Outcome


def needs_launch(options: Options) -> bool:
    """Whether dse must start mpirun itself."""
    if options.ranks is None or options.backend in ("sim", "replay"):
        return False
    size = launched_size()
    if size not in (None, options.ranks):
        raise InputError(
            f"-n {options.ranks} was given, but a launcher has already started {size} ranks. "
            f"Leave -n out under mpirun or srun."
        )
    return size is None


def explore_here(options: Options, owns_process: bool) -> "Outcome":
    stop = Stop(owns_process)
    stop.after(options.time_limit, "the time limit was reached")
    with stop.on_signals():
        # Imported once the handlers are in place, since loading takes a second or two.
        from dse.exploration import live, offline

        if options.backend == "sim":
            return offline.simulate(options, stop)
        if options.backend == "replay":
            return offline.replay(options, stop)
        return live.explore_live(options, stop)

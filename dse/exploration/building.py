"""From a program's name and settings to its plan."""

import inspect
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple, cast

from dse import mpi
from dse.core.record import Header
from dse.execute.backends.choose import Chosen, choose_backend, choose_executor, choose_staging
from dse.exploration.options import Options
from dse.fatal import on_death
from dse.inputs.parsing import bind_settings
from dse.program.loader import ProgramFunction, call_program, load_program
from dse.program.planning.plan import Plan, finish
from dse.program.planning.staging import LEVELS, Staging
from dse.program.ranks.agreement import agree
from dse.program.ranks.fingerprint import data_parts, op_parts
from dse.program.ranks.standin import on_ranks


class Built(NamedTuple):
    plan: Plan
    settings: Mapping[str, Any]  # Defaults included.
    digests: Mapping[str, str]


def build_without_mpi(options: Options, ranks: int, checked: bool = True) -> Built:
    staging = cast(Staging, "none" if options.staging == "auto" else options.staging)
    died = (
        "dse: The process died of {} while it built the program. `dse space` and sim start no MPI, "
        "so if the set-up calls it, explore with --backend cpu or cuda."
    )
    with on_death(lambda name: print(died.format(name), file=sys.stderr, flush=True)):
        function, given, settings = _function_and_settings(options)
        built = on_ranks(ranks, lambda comm: _build(function, given, staging, comm, comm, checked))
    plan, digests = built[0]
    return Built(plan, settings, digests)


def build_on(
    options: Options, world: mpi.Comm, comm: mpi.Comm, earlier: Header | None = None
) -> tuple[Built, Chosen]:
    """Collective. Devices are shared out over `world`, and the program is built on `comm`.

    What the options leave open is taken from the `earlier` run that is being resumed.
    """
    executor = choose_executor(options.executor or (earlier and earlier.executor) or "native")
    # The device comes first, so that arrays which the program makes itself are on it.
    chosen = choose_backend(options.backend, world, executor)
    staging = cast(Staging, options.staging)
    if options.staging == "auto":
        # An earlier run may have staged more than this library needs, but never less.
        stored = cast(Staging, earlier.staging if earlier else "none")
        staging = max(choose_staging(chosen.backend.name, world), stored, key=LEVELS.index)
    on_gpu = chosen.backend.name == "cuda"
    died = f"dse: Rank {world.Get_rank()} died of {{}} while it built the program."
    with on_death(lambda name: print(died.format(name), file=sys.stderr, flush=True)):
        function, given, settings = _function_and_settings(options, on_gpu, earlier)
        # The program gets a communicator of its own, so its set-up cannot meet dse's messages.
        plan, digests = _build(function, given, staging, comm.Dup(), comm)
    return Built(plan, settings, digests), chosen


def _build(
    function: ProgramFunction,
    given: Mapping[str, Any],
    staging: Staging,
    own: Any,
    comm: Any,
    checked: bool = True,
) -> tuple[Plan, dict[str, str]]:
    plan = agree(finish(call_program(function, own, given), staging, own, checked), comm)
    return plan, data_parts(plan, comm) | op_parts(plan, comm)


def _function_and_settings(
    options: Options, on_gpu: bool = False, earlier: Header | None = None
) -> tuple[ProgramFunction, dict[str, Any], dict[str, Any]]:
    function = options.program if callable(options.program) else load_program(options.program_name)
    given = bind_settings(function, options.settings)
    if on_gpu:
        stored = earlier.settings if earlier else {}
        sizes = getattr(function, "cuda_defaults", {})
        given = {name: stored.get(name, value) for name, value in sizes.items()} | given
    parameters = list(inspect.signature(function).parameters.values())[1:]
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
    return function, given, defaults | given

"""The `dse` command. Each command imports what it needs when it runs, so help is quick."""

import gc
import io
import sys
import time

import typer

from dse.cli import explore, machine, results
from dse.cluster.launcher_env import launched_rank
from dse.errors import STOPPED, DseError

app = typer.Typer(
    help="Find the design rules that make a CUDA+MPI program fast.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    explore.explore,
    explore.space,
    results.report,
    results.predict,
    results.compare,
    results.export,
    machine.doctor,
):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _options(
    context: typer.Context,
    version: bool = typer.Option(False, "--version", help="Print the version."),
) -> None:
    if version:
        from importlib import metadata

        print(f"dse {metadata.version('cuda-mpi-dse')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        context.fail("Missing command.")


def main() -> None:
    gc.set_threshold(100_000)  # Long schedules are many small tuples, and hold no cycles.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="dse")
    except DseError as error:
        # Every rank has the same error, and one message is enough.
        if launched_rank() == 0:
            print(f"dse: {error}", file=sys.stderr, flush=True)
        elif "mpi4py.MPI" not in sys.modules:
            time.sleep(2)  # Some launchers kill rank 0 as soon as another rank fails.
        sys.exit(error.status)
    except SystemExit as leaving:
        # Typer answers a Ctrl-C that came before the handlers with 130.
        sys.exit(STOPPED if leaving.code == 130 and "explore" in sys.argv else leaving.code)

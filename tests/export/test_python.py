"""The exported Python makes the schedule's calls, and computes the right answer."""

import ast
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace as Namespace
from unittest.mock import patch

import pytest
from hypothesis import given, settings

from dse.export import export
from tests import structures
from tests.execute.cuda.devices import DEVICES, outcomes
from tests.export import records
from tests.jobs import run_ranks


def stand_ins(calls, current):
    """CuPy and mpi4py modules, and a communicator, that only note what they are asked to do."""
    streams, events = [], []

    class Stream:
        def __init__(self, non_blocking):
            assert non_blocking
            self.number = len(streams)
            streams.append(self)

        def __enter__(self):
            current.append(self.number)

        def __exit__(self, *error):
            current.pop()

        def wait_event(self, event):
            calls.append(("stream_wait", None, self.number, event.number))

        def synchronize(self):
            calls.append(("drain", self.number))

    class Event:
        def __init__(self, disable_timing):
            self.number = len(events)
            events.append(self)

        def record(self, stream):
            calls.append(("record", None, stream.number, self.number))

        def synchronize(self):
            calls.append(("host_wait", None, None, self.number))

    def note(kind, given):
        calls.append((kind, *given))

    def collective(transfer, name):
        assert name == f"post_{transfer}"
        note("post", [name])
        return Namespace(Wait=partial(note, "wait", [name]))

    runtime = Namespace(deviceSynchronize=lambda: None)
    cuda = Namespace(Stream=Stream, Event=Event, runtime=runtime)
    requests = Namespace(Startall=partial(note, "post"), Waitall=partial(note, "wait"))
    comm = Namespace(
        Iallreduce=partial(collective, "allreduce"), Ibcast=partial(collective, "bcast")
    )
    return {
        "cupy": Namespace(cuda=cuda),
        "mpi4py": Namespace(MPI=Namespace(Prequest=requests)),
    }, comm


def run(record):
    """The exported module's names, and the calls of one iteration."""
    calls, current, module = [], [None], {}
    modules, comm = stand_ins(calls, current)
    with patch.dict(sys.modules, modules):
        # As bytes, so that a stray encoding declaration would count.
        exec(compile(export(record, "python", 0).encode("ascii"), "exported", "exec"), module)

    def hook(name):
        calls.append(("run", name, current[-1], None))

    ops = {name: partial(hook, name) for name in module["OPS"]}
    module["prepare"](comm, ops, {name: [name] for name in module["TRANSFERS"]})()
    return module, calls


@settings(max_examples=40)
@given(structures.programs())
def test_the_calls_are_the_schedules_steps(program):
    structure, streams = program
    record = records.drawn(structure, streams=streams)
    assert run(record)[1] == records.expected_calls(record)


def test_names_and_values_stay_text():
    record = records.hostile()
    module, calls = run(record)
    assert calls == records.expected_calls(record)
    schedule = record.trials[0].schedule
    assert module["CHOICES"] == {"class": "*/\\"}
    assert repr(module["PARAMETERS"]) == repr(dict(schedule.parameters))
    assert len(schedule.parameters) == len(records.VALUES)
    statements = [type(node).__name__ for node in ast.parse(export(record, "python")).body]
    assert statements == ["Expr", "Import", "ImportFrom", *["Assign"] * 4, "FunctionDef"]


def test_a_tables_schedule_is_drained():
    record = records.table()
    assert run(record)[1] == [*records.expected_calls(record), ("drain", 0), ("drain", 1)]


def test_a_missing_hook_is_named_before_anything_is_posted():
    module, _ = run(records.drawn(structures.spmv()))
    with pytest.raises(KeyError, match=r"y_sum.*post_recv"):
        module["prepare"](None, dict.fromkeys(["pack", "y_local", "y_remote"]), {"post_send": []})


@pytest.mark.slow
@pytest.mark.mpi
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("program", ["spmv", "halo", "cg", "pipeline"])
def test_it_gives_the_right_answer_on_two_ranks(device, program):
    for rank in outcomes(device, "tests.export.job_exported")[program]:
        assert rank["problems"] == [""] * 4
        # A real GPU may win the race.
        assert device == "gpu" or "differs" in rank["without host waits"]


@pytest.mark.mpi
def test_collectives_communicators_and_windows_on_real_ranks():
    run_ranks(2, Path(__file__).with_name("job_transfers.py"))

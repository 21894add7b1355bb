"""The backend's scenarios, and those that need the double: other machines, and certain races."""

import os
import sys
from dataclasses import replace
from unittest.mock import patch

from dse import mpi
from dse.core.schedule import Schedule, Step
from dse.errors import InputError
from dse.execute.backends.choose import choose_backend, choose_staging
from tests.execute.cuda import job_backend
from tests.execute.cuda.double import cusparse, device
from tests.execute.cuda.double.kernels import compilations
from tests.execute.cuda.ranks import bench_of, bundled, executor, report, varied_schedules, world

run, record, stream_wait, host_wait = Step.run, Step.record, Step.stream_wait, Step.host_wait
STEPS = [
    run("pack", 0),
    record(0, 0),
    stream_wait(0, 1),
    run("to_host_send", 1),
    record(1, 1),
    host_wait(1),
    run("post_send"),
    run("post_recv"),
    run("wait_recv"),
    run("to_device_recv", 1),
    record(2, 1),
    stream_wait(2, 2),
    run("y_remote", 2),
    record(3, 2),
    run("y_local", 0),
    stream_wait(3, 0),
    run("y_sum", 0),
    record(4, 0),
    run("wait_send"),
    host_wait(4),
]


def without_each_sync(product):
    """What is wrong with the answer when a sync's call is dropped behind the checker's back."""
    with bench_of(lambda: bundled("spmv")) as (bench, space):
        made = space.structure.complete({"y_local": product, "y_remote": product})
        bound = bench.bind(Schedule.of(STEPS, *space.structure.split(made)))
        found = {"none": bench.check(bound)}
        # The last record and wait only keep the timer running, since the check drains the device.
        for index, step in enumerate(STEPS):
            if step.event not in (None, 4):
                calls = zip(bound.calls, bound.instructions, strict=True)
                kept = tuple((lambda: None) if by.step == index else call for call, by in calls)
                found[str(step)] = bench.check(replace(bound, calls=kept))
    return found


def leftovers():
    """Work still queued after an iteration, and descriptors that outlive their schedule."""
    with bench_of(lambda: bundled("spmv")) as (bench, space):
        queued, most = 0, 0
        for schedule in varied_schedules(space, 6):
            bench.bind(schedule).run()
            queued += len(device._busy)
            most = max(most, len(cusparse.descriptors))
    return {"queued": queued, "descriptors": most, "made": device.slow_calls["descriptor"]}


def device_calls(case, name):
    """What the device is told in some schedules, with handles and addresses numbered by use."""
    with bench_of(lambda: bundled(case), name=name) as (bench, space):
        told = []
        for schedule in varied_schedules(space, 4):
            bound = bench.bind(schedule)
            bench.binder.memory.restore()
            device.calls.clear()
            bound.run()
            told += device.calls
    numbers = {}

    def plain(place, value, kind):
        pointer = isinstance(value, bytes) and value[7:] == b"\x40" and kind == "launch"
        handle = place in {"launch": (1,), "copy": (1, 2, 3)}.get(kind, (1, 2))
        return numbers.setdefault(value, len(numbers)) if pointer or handle else repr(value)

    return [[plain(place, each, call[0]) for place, each in enumerate(call)] for call in told]


class AloneOnItsNode:
    """The world, as if each rank had a node of its own."""

    def __getattr__(self, name):
        return getattr(world(), name)

    def Split_type(self, kind, key):
        assert kind == mpi.api().COMM_TYPE_SHARED
        return world().Split(world().Get_rank(), key)


def choice(name, devices, comm=None, broken=("", "")):
    rank = world().Get_rank()
    with patch.dict(os.environ, DOUBLE_DEVICES=str(devices[rank]), DOUBLE_BROKEN=broken[rank]):
        try:
            backend, why = choose_backend(name, comm or world(), executor())
        except InputError as error:
            return str(error)
        return [backend.name, why, backend.describe().get("index")]


def staging(claims, library, backend="cuda"):
    claim = claims[world().Get_rank()]
    with patch.multiple(mpi, claims_cuda_support=lambda: claim, library=lambda: library):
        return choose_staging(backend, world())


def without_cupy():
    with patch.dict(sys.modules, cupy=None):
        for module in ("cuda", "driver"):
            sys.modules.pop(f"dse.execute.backends.{module}", None)
        return choice("auto", (1, 1))


# Two devices, so that the double refuses any stream, event or array made on the wrong one.
os.environ["DOUBLE_DEVICES"] = "2"
report(
    job_backend.scenarios()
    | {f"syncs of {each}": without_each_sync(each) for each in ("thread", "cuSPARSE")}
    | {
        f"calls of {case}": [device_calls(case, name) for name in ("native", "python")]
        for case in ("spmv", "halo", "cg", "pipeline")
        if executor().name == "native"
    }
    | {
        "ranges": device.ranges,
        "compilations": [n for (name, _), n in compilations.items() if "transpose<" in name],
        "still pinned": len(device.registered),
        "leftovers": leftovers(),
        "four GPUs": choice("auto", (4, 4)),
        "one GPU": choice("cuda", (1, 1)),
        "a node each": choice("auto", (4, 4), AloneOnItsNode()),
        "no GPU": choice("auto", (0, 0)),
        "cpu asked for": choice("cpu", (1, 0)),
        "a mix": choice("auto", (0, 1)),
        "cuda asked for in vain": choice("cuda", (0, 0)),
        "an old driver": choice("auto", (1, 1), broken=("", "yes")),
        "no CuPy": without_cupy(),
        "staging": [
            staging((True, True), "MPICH 4.3"),
            staging((True, True), "Open MPI v5.0"),
            staging((True, False), "MPICH 4.3"),
            staging((None, None), "Some MPI"),
            staging((False, False), "MPICH 4.3", "cpu"),
        ],
    }
)

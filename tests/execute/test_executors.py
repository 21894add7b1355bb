import sys
import threading
from contextlib import closing
from functools import partial

import numba
import numpy as np
import pytest

from dse.execute.backends.base import Work
from dse.execute.backends.choose import choose_executor
from dse.execute.backends.cpu import CpuBackend
from dse.program.kernels import Kernel


@numba.njit
def add(values, amount, twice):
    values += amount * (2 if twice else 1)


@numba.njit
def refuse(values):
    if values[0] > 1:
        raise ValueError("too large")


@numba.njit
def first(values):
    return values[0]


@pytest.fixture(params=["native", "python"])
def executor(request):
    return choose_executor(request.param)


def test_a_loop_makes_its_calls_in_order_with_their_arguments(executor):
    values, seen = np.zeros((4, 4)), []
    calls = [
        partial(add, values[::2, 1:], np.float32(1.5), True),
        lambda: seen.append(values.sum()),
    ]
    loop = executor.loop([executor.prepare(call) for call in calls])
    assert loop.run(3) > 0
    assert seen == [18, 36, 54]
    assert not values[1].any()
    assert loop.position[0] == -1


@pytest.mark.parametrize("compiled", [True, False])
def test_an_exception_ends_the_loop_at_its_call(executor, compiled):
    values = np.zeros(1)
    calls = [
        partial(add, values, 1.0, False),
        partial(refuse if compiled else refuse.py_func, values),
    ]
    loop = executor.loop([executor.prepare(call) for call in calls])
    with pytest.raises(ValueError, match="too large"):
        loop.run(5)
    assert (values[0], loop.position[0]) == (2, 1)


def test_only_what_cannot_be_entered_directly_is_called_back():
    executor, values = choose_executor("native"), np.zeros(1)
    calls = partial(add, values, 1.0, False), partial(first, values), values.sum
    assert [executor.calls_back(executor.prepare(call)) for call in calls] == [False, True, True]


def test_no_python_runs_between_native_steps():
    executor, values, entered = choose_executor("native"), np.zeros(1), []
    loop = executor.loop([partial(add, values, 1.0, False)] * 3)
    sys.setprofile(lambda frame, event, _: entered.append(event))
    try:
        loop.run(1000)
    finally:
        sys.setprofile(None)
    assert values[0] == 3000
    assert len(entered) < 1000  # Not one a round, though a garbage collection may add some.


def test_polling_makes_its_call_until_the_stream_gets_to_the_event(executor):
    polled, ended = threading.Event(), []
    with closing(CpuBackend(executor)) as backend:
        kernel = Kernel(cpu=lambda: ended.append(polled.wait(20)))
        launch = backend.launch(Work(kernel, (), 1, 1), 0)
        executor.loop([launch, backend.record(0, 0), backend.poll(0, polled.set)]).run()
        assert ended == [True]


def test_a_device_sync_waits_for_every_stream(executor):
    ended = []
    with closing(CpuBackend(executor)) as backend:
        kernel = Kernel(cpu=lambda: ended.append(threading.Event().wait(0.02)))
        launches = [backend.launch(Work(kernel, (), 1, 1), stream) for stream in range(3)]
        executor.loop([*launches, backend.synchronize(3)]).run()
        assert len(ended) == 3

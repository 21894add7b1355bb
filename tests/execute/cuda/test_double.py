"""The double is strict: mistakes that a GPU might forgive, or turn into garbage, always show."""

import signal
import sys

import numpy as np
import pytest

from tests import jobs
from tests.execute.cuda.devices import need_compiler
from tests.execute.cuda.double import device
from tests.execute.cuda.double.arrays import asarray, empty
from tests.execute.cuda.double.device import CUDARuntimeError, Event, Stream, deviceSynchronize
from tests.execute.cuda.double.kernels import CUDADriverError, RawKernel

SOURCE = """
extern "C" __global__ void fill(double* y, int count, float value) {
  if (threadIdx.x < count) y[threadIdx.x] = value;
}
extern "C" __global__ void reverse(double* y, bool barrier) {
  __shared__ double cells[64];
  cells[threadIdx.x] = y[threadIdx.x];
  if (barrier) __syncthreads();
  y[threadIdx.x] = cells[63 - threadIdx.x];
}
extern "C" __global__ void shift(double* y, int lanes) {
  if (threadIdx.x % 32 < lanes) y[threadIdx.x] = __shfl_down_sync(~0u, y[threadIdx.x], 1);
}
extern "C" __global__ void diverge(double* y) {
  if (threadIdx.x) __syncthreads(); else __syncwarp();
}
"""


@pytest.fixture
def launch():
    need_compiler()

    def run(function, *arguments, threads=64):
        y = asarray(np.arange(64.0))
        RawKernel(SOURCE, function)((1,), (threads,), (y, *arguments))
        return y.get()

    return run


def test_only_what_is_ordered_before_an_event_runs():
    ran = []
    first, second, third = (Stream(non_blocking=True) for _ in range(3))
    passed, done = Event(), Event()
    device.enqueue(lambda: ran.append("before the record"), first)
    passed.record(first)
    device.enqueue(lambda: ran.append("after the record"), first)
    device.enqueue(lambda: ran.append("unrelated"), third)
    second.wait_event(passed)
    passed.record(third)  # Too late for the wait above.
    device.enqueue(lambda: ran.append("after the wait"), second)
    done.record(second)
    Event().synchronize()
    assert ran == []
    done.synchronize()
    assert ran == ["before the record", "after the wait"]
    deviceSynchronize()
    assert ran[2:] == ["unrelated", "after the record"]


def test_the_default_stream_does_not_wait_for_others():
    y = empty(2)
    with Stream(non_blocking=True):
        y.fill(1)
    assert np.isnan(y.get()).all()
    deviceSynchronize()
    assert y.get().tolist() == [1, 1]


def test_copies_need_pinned_and_live_memory_of_the_right_kind():
    y, pinned, pageable = empty(4), device.empty_pinned(4), np.empty(4)
    freed = empty(4).data.ptr
    for target, source, size, kind in [
        (pageable.ctypes.data, y.data.ptr, 32, device.DEVICE_TO_HOST),
        (pinned.ctypes.data, y.data.ptr, 40, device.DEVICE_TO_HOST),
        (pinned.ctypes.data, y.data.ptr, 32, device.HOST_TO_DEVICE),
        (pinned.ctypes.data, freed, 32, device.DEVICE_TO_HOST),
    ]:
        with pytest.raises(CUDARuntimeError):
            device.memcpyAsync(target, source, size, kind, 0)


def test_the_host_cannot_read_device_memory():
    for read in (np.asarray, memoryview, lambda y: np.ones(2) + y):
        with pytest.raises((TypeError, NotImplementedError)):
            read(empty(2))
    peek = (
        "import ctypes, resource; from tests.execute.cuda.double.arrays import empty; "
        "y = empty(1); resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); "
        "ctypes.string_at(y.data.ptr, 8)"
    )
    jobs.run([sys.executable, "-c", peek], status=-signal.SIGSEGV)


def test_arguments_must_have_the_compilers_count_and_widths(launch):
    count, value = np.int32(64), np.float32(2)
    assert (launch("fill", count, value) == 2).all()
    for arguments in [(count,), (64, value), (count, 2.0), (value, count), (empty(1), value)]:
        with pytest.raises(TypeError):
            launch("fill", *arguments)
    with pytest.raises(CUDADriverError):
        launch("fill", count, value, threads=1025)


def test_a_write_past_the_end_is_caught(launch):
    with pytest.raises(CUDARuntimeError, match="outside a buffer"):
        launch("fill", np.int32(65), np.float32(2), threads=96)


def test_shared_memory_needs_its_barrier(launch):
    assert launch("reverse", True).tolist() == list(range(63, -1, -1))
    assert np.isnan(launch("reverse", False)[:32]).all()


def test_a_shuffle_stays_in_its_warp_and_reads_junk_from_a_lane_that_left(launch):
    assert launch("shift", np.int32(32)).tolist() == [*range(1, 32), 31, *range(33, 64), 63]
    assert np.flatnonzero(np.isnan(launch("shift", np.int32(8)))).tolist() == [7, 39]


def test_threads_that_wait_for_each_other_are_reported(launch):
    with pytest.raises(CUDARuntimeError, match="for ever"):
        launch("diverge")

"""The streams, events and memory of a GPU that does nothing until the host waits for it.

Waiting for an event runs exactly the work that CUDA orders before that event. Whatever a missing
sync leaves unordered has therefore not happened yet.
"""

import ctypes
import itertools
import os
import weakref
from collections import Counter, deque
from pathlib import Path
from time import perf_counter
from types import SimpleNamespace

import numpy as np

HOST_TO_DEVICE, DEVICE_TO_HOST, DEVICE_TO_DEVICE = 1, 2, 3
NOT_READY = 600
# Device addresses carry this bit, so the host crashes on them as it would on real ones.
DEVICE_BIT = 1 << 62
_REGISTER_READ_ONLY = 8
_GUARD, _JUNK = 256, 0xFF  # Fresh memory reads as NaN or -1.

slow_calls = Counter()  # What may not happen inside the timer, by kind.
ranges = []  # NVTX: the name of each range that was opened, and None for each that was closed.
# What the streams were last given, and what the host waited for. The checks search all that a
# kernel can reach, this log included, so it must not grow with the timing loops.
calls = deque(maxlen=1000)
handles = weakref.WeakValueDictionary()  # Events and kernels, as the driver knows them.
registered = {}  # Host memory that was pinned where it lies.
_numbers = itertools.count(1)
_streams = weakref.WeakValueDictionary()
_busy = {}  # Streams with queued work, the one that was given work last at the end.
_regions = weakref.WeakValueDictionary()
_pinned = weakref.WeakValueDictionary()
_current_device = 0


class CUDARuntimeError(RuntimeError):
    pass


class OutOfMemoryError(MemoryError):
    pass


def getDeviceCount():
    if os.environ.get("DOUBLE_BROKEN"):
        raise CUDARuntimeError("cudaErrorInsufficientDriver")
    return int(os.environ.get("DOUBLE_DEVICES", 1))


def getDevice():
    return _current_device


def getDeviceProperties(device):
    return {"name": b"Test double (no GPU)", "l2CacheSize": 2**20}


def deviceGetAttribute(attrib, device):
    assert attrib == 133, "the double has only the attribute that tells of MPS"
    return int(os.environ.get("DOUBLE_MPS", 0))


def deviceSynchronize():
    # The latest stream first, so that a consumer overtakes a producer that it does not wait for.
    while _busy:
        next(reversed(_busy.values())).synchronize()


class Device:
    def __init__(self, device=None):
        self._id = _current_device if device is None else device

    @property
    def id(self):
        return self._id

    @property
    def compute_capability(self):
        return "90"

    @property
    def pci_bus_id(self):
        return f"0000:{self.id + 1:02X}:00.0"

    def use(self):
        global _current_device
        if not 0 <= self.id < getDeviceCount():
            raise CUDARuntimeError("cudaErrorInvalidDevice")
        _current_device = self.id
        return self

    def synchronize(self):
        deviceSynchronize()


def require_current(device, what):
    if device not in (None, _current_device):
        raise CUDARuntimeError(f"{what} is of device {device}, but {_current_device} is current")


class Stream:
    def __init__(self, null=False, non_blocking=False, ptds=False, priority=None):
        if null == non_blocking:
            raise NotImplementedError("a blocking stream would wait for the default stream")
        slow_calls["stream"] += 1
        self.ptr = 0 if null else next(_numbers)
        self._device = None if null else _current_device
        self.priority = priority or 0
        self._queue = deque()
        self._given = self._done = 0
        _streams[self.ptr] = self

    def use(self):
        require_current(self._device, "the stream")
        _current[0] = self
        return self

    def __enter__(self):
        _entered.append(self.use())
        return self

    def __exit__(self, *args):
        # As in CuPy, this goes back to the enclosing `with`, and forgets any `use()`.
        _entered.pop()
        _current[0] = _entered[-1]

    def wait_event(self, event):
        calls.append(("stream wait", self.ptr, event.ptr))
        if event._mark is not None:
            self._put(event._mark.reach)

    def synchronize(self):
        self._run_to(self._given)

    def _put(self, work):
        require_current(self._device, "the stream")
        self._queue.append(work)
        self._given += 1
        _busy.pop(self.ptr, None)
        _busy[self.ptr] = self

    def _run_to(self, count):
        while self._done < count:
            self._done += 1
            work = self._queue.popleft()
            if not self._queue:
                del _busy[self.ptr]
            work()


Stream.null = Stream(null=True)
_current, _entered = [Stream.null], [Stream.null]


def get_current_stream():
    return _current[0]


def enqueue(work, stream=None):
    (stream or get_current_stream())._put(work)


def new_handle(owner):
    handles[number := next(_numbers)] = owner
    return number


class _Mark:
    """One record of an event. A wait keeps the record that was the latest when it was issued."""

    def __init__(self, stream):
        self.time, self.queries = None, 0
        stream._put(lambda: setattr(self, "time", perf_counter()))
        self._stream, self._count = stream, stream._given

    def reach(self):
        self._stream._run_to(self._count)


class Event:
    def __init__(self, block=False, disable_timing=False, interprocess=False):
        slow_calls["event"] += 1
        self._timed, self._device, self._mark = not disable_timing, _current_device, None
        self.ptr = new_handle(self)

    def record(self, stream=None):
        require_current(self._device, "the event")
        stream = stream or get_current_stream()
        calls.append(("record", stream.ptr, self.ptr))
        self._mark = _Mark(stream)

    def synchronize(self):
        calls.append(("host wait", self.ptr))
        if self._mark is not None:
            self._mark.reach()


def eventQuery(event):
    """The device gets there while the host asks for the third time."""
    calls.append(("query", event))
    mark = handles[event]._mark
    if mark is not None and mark.time is None:
        mark.queries += 1
        if mark.queries < 3:
            return NOT_READY
        mark.reach()
    return 0


def get_elapsed_time(start_event, end_event):
    for event in (start_event, end_event):
        if not event._timed or event._mark is None:
            raise CUDARuntimeError("cudaErrorInvalidResourceHandle")
        if event._mark.time is None:
            raise CUDARuntimeError("cudaErrorNotReady")
    return (end_event._mark.time - start_event._mark.time) * 1e3


class Region:
    """One allocation, between two guards that no kernel may change."""

    def __init__(self, nbytes):
        slow_calls["allocation"] += 1
        if nbytes > int(os.environ.get("DOUBLE_MIB", 256)) * 2**20:
            raise OutOfMemoryError(f"Out of memory allocating {nbytes:,} bytes")
        self.device = _current_device
        self._guarded = np.full(nbytes + 2 * _GUARD, _JUNK, np.uint8)
        self.bytes = self._guarded[_GUARD:-_GUARD]
        _regions[self.bytes.ctypes.data] = self

    def check_guards(self):
        guards = self._guarded[:_GUARD].tobytes() + self._guarded[-_GUARD:].tobytes()
        if guards.count(_JUNK) != len(guards):
            raise CUDARuntimeError("cudaErrorIllegalAddress: a kernel wrote outside a buffer")


def empty_pinned(shape, dtype=float, order="C"):
    slow_calls["pinned allocation"] += 1
    array = np.empty(shape, dtype, order)
    array.reshape(-1).view(np.uint8).fill(_JUNK)
    _pinned[array.ctypes.data] = array
    return array


def pointerGetAttributes(ptr):
    return SimpleNamespace(type=2 if ptr & DEVICE_BIT else int(ptr in _pinned))


def hostRegister(ptr, size, flags):
    if ptr in _pinned:
        raise CUDARuntimeError("cudaErrorHostMemoryAlreadyRegistered")
    if not flags & _REGISTER_READ_ONLY and _is_mapped_read_only(ptr):
        raise CUDARuntimeError("cudaErrorInvalidValue")
    _pinned[ptr] = registered[ptr] = np.frombuffer((ctypes.c_char * size).from_address(ptr), "u1")


def _is_mapped_read_only(address):
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, rights, *_ = line.split()
        start, end = (int(each, 16) for each in span.split("-"))
        if start <= address < end:
            return "w" not in rights
    return False


def hostUnregister(ptr):
    del registered[ptr]


def device_bytes(address, size):
    return region_at(address, size)[1]


def region_at(address, size):
    """The allocation and memory at a device address, which must lie within one that is live."""
    if address & DEVICE_BIT:
        for start, region in _regions.items():
            if 0 <= (offset := address - DEVICE_BIT - start) <= region.bytes.size - size:
                require_current(region.device, "the memory")
                return region, region.bytes[offset : offset + size]
    raise CUDARuntimeError(f"{size} bytes at {address:#x} are not live device memory")


def _pinned_bytes(address, size):
    for start, array in _pinned.items():
        if 0 <= (offset := address - start) <= array.nbytes - size:
            return array.reshape(-1).view(np.uint8)[offset : offset + size]
    raise CUDARuntimeError(f"{size} bytes at {address:#x} are not pinned, so the copy would block")


def memcpyAsync(dst, src, size, kind, stream):
    if kind not in (HOST_TO_DEVICE, DEVICE_TO_HOST, DEVICE_TO_DEVICE):
        raise CUDARuntimeError("cudaErrorInvalidMemcpyDirection")
    target = (_pinned_bytes if kind == DEVICE_TO_HOST else device_bytes)(dst, size)
    source = (_pinned_bytes if kind == HOST_TO_DEVICE else device_bytes)(src, size)
    calls.append(("copy", stream, dst, src, size, kind))
    enqueue(lambda: np.copyto(target, source), _streams[stream])


class Side3D(ctypes.Structure):
    """Half of cuda.h's CUDA_MEMCPY3D."""

    _fields_ = [
        *((name, ctypes.c_size_t) for name in ("x", "y", "z", "level")),
        ("kind", ctypes.c_int),
        *((name, ctypes.c_size_t) for name in ("host", "device", "array", "reserved")),
        *((name, ctypes.c_size_t) for name in ("pitch", "rows")),
    ]

    def bytes(self, width, height, depth):
        assert not any((self.x, self.y, self.z, self.level, self.array, self.reserved))
        if self.pitch < width or self.rows < height:
            raise CUDARuntimeError("cudaErrorInvalidPitchValue")
        size = ((depth - 1) * self.rows + height - 1) * self.pitch + width
        reach, start = {1: (_pinned_bytes, self.host), 2: (device_bytes, self.device)}[self.kind]
        strides = self.rows * self.pitch, self.pitch, 1
        return np.ndarray((depth, height, width), np.uint8, reach(start, size), 0, strides)


class Copy3D(ctypes.Structure):
    _fields_ = [("source", Side3D), ("target", Side3D), ("extent", ctypes.c_size_t * 3)]


def copy_3d(address, stream):
    copy = Copy3D.from_address(address)
    source, target = copy.source.bytes(*copy.extent), copy.target.bytes(*copy.extent)
    enqueue(lambda: np.copyto(target, source), _streams[stream])


def RangePush(message, id_color=-1):
    ranges.append(message)


def RangePop():
    ranges.append(None)

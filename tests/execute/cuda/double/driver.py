"""A libcuda.so.1 that hands each call to the double. It also has cuSPARSE's one unbound call."""

import ctypes
import subprocess
import traceback
from functools import partial

from tests.execute.cuda.double import cusparse, device, kernels

_UNKNOWN_ERROR = 999


def _launch(function, *rest):
    *geometry, shared, stream, parameters, extra = rest
    assert not extra
    on = device._streams[stream]
    device.handles[function]._from_the_driver(geometry[:3], geometry[3:], parameters, shared, on)


def _copy(kind, target, source, size, stream):
    device.memcpyAsync(target, source, size, kind, stream)


def _stream_wait(stream, event, flags):
    assert not flags
    device._streams[stream].wait_event(device.handles[event])


class _NotReady(Exception):
    status = device.NOT_READY


def _query(event):
    if device.eventQuery(event):
        raise _NotReady


# With the types of their parameters: p for a pointer or size, and u for 32 bits.
FUNCTIONS = {
    "cuLaunchKernel": ("puuuuuuuppp", _launch),
    "cuMemcpyHtoDAsync_v2": ("pppp", partial(_copy, device.HOST_TO_DEVICE)),
    "cuMemcpyDtoHAsync_v2": ("pppp", partial(_copy, device.DEVICE_TO_HOST)),
    "cuMemcpyDtoDAsync_v2": ("pppp", partial(_copy, device.DEVICE_TO_DEVICE)),
    "cuMemcpy3DAsync_v2": ("pp", device.copy_3d),
    "cuCtxSynchronize": ("", device.deviceSynchronize),
    "cuEventQuery": ("p", _query),
    "cuEventRecord": ("pp", lambda event, on: device.handles[event].record(device._streams[on])),
    "cuEventSynchronize": ("p", lambda event: device.handles[event].synchronize()),
    "cuStreamWaitEvent": ("ppu", _stream_wait),
    "cuStreamSynchronize": ("p", lambda stream: device._streams[stream].synchronize()),
    "cusparseSpMV_preprocess": ("pupppppuup", cusparse.preprocess),
}
_C = {"p": ("void*", ctypes.c_uint64), "u": ("unsigned", ctypes.c_uint32)}
_FIXED = """
#include <stdlib.h>
int cuInit(unsigned flags) {
  const char* count = getenv("DOUBLE_DEVICES");
  return count && *count == '0' ? 100 : 0;
}
int cuPointerGetAttribute(unsigned* type, int attribute, unsigned long address) {
  return attribute == 2 && address >> 62 ? *type = 2, 0 : 1;
}
int cuGetErrorName(int status, const char** name) { *name = "CUDA_ERROR_UNKNOWN"; return 0; }
"""
_hooks = []


def build(folder):
    code = _FIXED
    for name, (kinds, _) in FUNCTIONS.items():
        listed = ", ".join(f"{_C[kind][0]} a{i}" for i, kind in enumerate(kinds))
        passed = ", ".join(f"a{i}" for i in range(len(kinds)))
        code += f"int (*hook_{name})({listed});\n"
        code += f"int {name}({listed}) {{ return hook_{name}({passed}); }}\n"
    command = ["g++", "-shared", "-fPIC", "-x", "c", "-", "-o", folder / "libcuda.so.1"]
    subprocess.run(command, input=code, text=True, check=True)


def connect():
    library = ctypes.CDLL("libcuda.so.1")
    for name, (kinds, function) in FUNCTIONS.items():
        if hasattr(library, f"hook_{name}"):  # A benchmark has a driver of its own.
            prototype = ctypes.CFUNCTYPE(ctypes.c_int, *(_C[kind][1] for kind in kinds))
            _hooks.append(prototype(partial(_status_of, function)))
            address = ctypes.cast(_hooks[-1], ctypes.c_void_p).value
            ctypes.c_void_p.in_dll(library, f"hook_{name}").value = address


def _status_of(function, *arguments):
    try:
        function(*arguments)
    except (kernels.CUDADriverError, _NotReady) as error:
        return error.status
    except Exception:
        traceback.print_exc()
        return _UNKNOWN_ERROR
    return 0

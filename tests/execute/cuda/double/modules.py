"""The names that the double offers. Any other use of CuPy is an AttributeError."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

from tests.execute.cuda.double import arrays, cusparse, device, driver, kernels


def _from(module, names):
    return {name: getattr(module, name) for name in names.split()}


MODULES = {
    "cupy": {
        **_from(arrays, "ndarray empty asarray"),
        **_from(kernels, "RawKernel RawModule"),
        "__version__": "test double",
    },
    "cupy.cuda": {
        **_from(device, "Device Stream Event get_current_stream get_elapsed_time"),
        "using_allocator": arrays.using_allocator,
    },
    "cupy.cuda.device": _from(cusparse, "get_cusparse_handle"),
    "cupy.cuda.driver": _from(kernels, "CUDADriverError"),
    "cupy.cuda.memory": _from(device, "OutOfMemoryError"),
    "cupy.cuda.nvtx": {**_from(device, "RangePush RangePop"), "available": True},
    "cupy.cuda.runtime": {
        **_from(device, "getDevice getDeviceCount getDeviceProperties deviceSynchronize"),
        **_from(device, "deviceGetAttribute eventQuery memcpyAsync CUDARuntimeError"),
        **_from(device, "pointerGetAttributes hostRegister hostUnregister"),
        "driverGetVersion": lambda: 13000,
        "memcpyHostToDevice": device.HOST_TO_DEVICE,
        "memcpyDeviceToHost": device.DEVICE_TO_HOST,
        "memcpyDeviceToDevice": device.DEVICE_TO_DEVICE,
        "CUDA_R_64F": cusparse.CUDA_R_64F,
    },
    "cupyx": _from(device, "empty_pinned"),
    "cupy_backends": {},
    "cupy_backends.cuda": {},
    "cupy_backends.cuda.libs": {},
    "cupy_backends.cuda.libs.cusparse": {
        **_from(cusparse, "createCsr createDnVec destroySpMat destroyDnVec spMV spMV_bufferSize"),
        "setStream": cusparse.setStream,
        **{name: value for name, value in vars(cusparse).items() if name.startswith("CUSPARSE_")},
    },
}


def install():
    driver.connect()
    kernels.watch_the_compilers()
    for name, members in MODULES.items():
        module = sys.modules[name] = ModuleType(name)
        vars(module).update(members, __path__=[], __file__="libcuda.so.1")
        module.__spec__ = ModuleSpec(name, None)
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(sys.modules[parent], child, module)

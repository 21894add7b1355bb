"""Runs the doctor on a backend whose "device" memory has the fault named on the command line."""

import ctypes
import json
import mmap
import os
import sys
import time
from types import SimpleNamespace

import numpy as np

from dse import mpi
from dse.doctor import diagnose, diagnosis, probe
from dse.execute.backends.choose import Chosen
from dse.execute.backends.cpu import CpuBackend

FAULT, VICTIMS, CLAIM, PRINTING = sys.argv[1:]


class DeviceArray:
    """Shows MPI an address as CuPy does. Like a GPU's memory, it may be out of the host's reach."""

    device = SimpleNamespace(synchronize=lambda: None)

    def __init__(self, values, fault):
        self._values = values
        self._pages = mmap.mmap(-1, values.nbytes)
        self._shown = np.frombuffer(self._pages) if fault in ("segfault", "garble") else values
        if fault == "segfault":
            address = ctypes.c_void_p(self._shown.ctypes.data)
            assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(values.nbytes), 0) == 0
        self._fault = fault

    @property
    def __cuda_array_interface__(self):
        if self._fault == "hang":
            time.sleep(100)
        if self._fault == "exit":
            os._exit(9)
        if self._fault == "raise":
            raise RuntimeError("Invalid buffer pointer")
        return self._shown.__array_interface__

    def get(self):
        return self._values


class Device(CpuBackend):
    name = "cuda"
    probing = False

    def describe(self):
        return {"name": "a stand-in", "index": 0, "pci": f"0000:0{comm.rank}:00.0"}

    def adopt(self, array, host):
        if not self.probing:
            return array
        return DeviceArray(array, FAULT if str(comm.rank) in VICTIMS else "none")


def claims_cuda_support():
    return CLAIM == "claims"


def try_messages(*arguments, real=probe.try_messages, **options):
    Device.probing = True
    return real(*arguments, **options)


comm = mpi.api().COMM_WORLD
mpi.claims_cuda_support = claims_cuda_support
probe.try_messages = try_messages
diagnosis.choose_backend = lambda name, comm, executor: Chosen(Device(executor), "as asked")
if FAULT == "hang":
    probe.PATIENCE_SECONDS = 0.5
emit = (lambda text: print(text, end="", flush=True)) if PRINTING == "emit" else None
result = diagnose(comm, "cuda", emit)
assert len(set(comm.allgather(result))) == 1
if comm.rank == 0:
    print(json.dumps(result.problems), file=sys.stderr)

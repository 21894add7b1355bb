"""Runs the doctor on a backend whose "device" memory has the fault named on the command line."""

import ctypes
import json
import mmap
import os
import sys
import time
from typing import ClassVar

import numpy as np

from dse import mpi
from dse.core.transfers import KINDS
from dse.doctor import diagnose, diagnosis, probe
from dse.execute.backends.choose import Chosen
from dse.execute.backends.cpu import CpuBackend
from dse.execute.binding import Binder

FAULT, VICTIMS, CLAIM = sys.argv[1:]


class FaultyBinder(Binder):
    """Goes wrong when MPI is given the device's own memory, which staging avoids."""

    def bind(self, schedule):
        bound = super().bind(schedule)
        if self.plan.staging == "all" or str(comm.rank) not in VICTIMS:
            return bound
        if FAULT in KINDS and FAULT not in {op.transfer for op in self.plan.structure.ops}:
            return bound
        if FAULT == "segfault":
            for array in self.backend.arrays:
                address, size = ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes)
                assert ctypes.CDLL(None).mprotect(address, size, 0) == 0
        if FAULT == "garble" or FAULT in KINDS:
            for array in self.backend.arrays:
                array[...] = -1
        if FAULT == "hang":
            time.sleep(100)
        if FAULT == "exit":
            os._exit(9)
        if FAULT == "raise":
            raise RuntimeError("Invalid buffer pointer")
        return bound

    def close(self):
        super().close()
        self.backend.arrays.clear()


class Device(CpuBackend):
    name = "cuda"
    arrays: ClassVar = []

    def describe(self):
        return {"name": "a stand-in", "index": 0, "pci": f"0000:0{comm.rank}:00.0"}

    def allocate(self, shape, dtype, host):
        """On pages of its own, which can be put out of the host's reach as a GPU's are."""
        pages = mmap.mmap(-1, int(np.prod(shape)) * dtype.itemsize)
        self.arrays.append(np.frombuffer(pages, dtype).reshape(shape))
        return self.arrays[-1]

    def adopt(self, array, host):
        own = self.allocate(array.shape, array.dtype, host)
        own[...] = array
        return own


def claims_cuda_support():
    return CLAIM == "claims"


comm = mpi.api().COMM_WORLD
mpi.claims_cuda_support = claims_cuda_support
probe.Binder = FaultyBinder
diagnosis.choose_backend = lambda name, comm, executor: Chosen(Device(executor), "as asked")
probe.PATIENCE_SECONDS = 0.5 if FAULT == "hang" else 300
problems = diagnose(comm, "cuda", lambda text: print(text, end="", flush=True))
assert all(each == problems for each in comm.allgather(problems))
if comm.rank == 0:
    print(json.dumps(problems), file=sys.stderr)

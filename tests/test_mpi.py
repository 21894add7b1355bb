"""What MPI libraries claim of device buffers."""

from types import SimpleNamespace

import pytest

from dse import mpi

CRAY = "MPI VERSION    : CRAY MPICH version 8.1.28.29 (ANL base 3.4a2)\nMPI BUILD INFO : Wed Nov 15"
BUILT_ON_A_CRAY = "MPICH Version:\t4.2.3\nMPICH configure:\t--with-libfabric=/opt/cray/libfabric"


@pytest.mark.parametrize(
    ("version", "switch", "claim"),
    [(CRAY, "1", True), (CRAY, "0", False), (BUILT_ON_A_CRAY, "1", False)],
)
def test_only_crays_own_mpich_is_switched_on_by_its_variable(monkeypatch, version, switch, claim):
    monkeypatch.setattr(mpi, "api", lambda: SimpleNamespace(Get_library_version=lambda: version))
    monkeypatch.setattr(mpi, "symbol", lambda name: lambda: 0)
    monkeypatch.setenv("MPICH_GPU_SUPPORT_ENABLED", switch)
    assert mpi.claims_cuda_support() is claim

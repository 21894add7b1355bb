import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Tests run side by side, and spinning BLAS threads would only slow each other down.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

ROOT = Path(__file__).parent.parent

settings.register_profile(
    "dse", deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("dse")


@pytest.fixture
def rng():
    """One for each test, whose numbers then do not depend on what its worker ran before."""
    import numpy as np  # Not before the variables above are set.

    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data_dir():
    """The folder with `tenzing/` and `matrices/`, which are not part of the repository."""
    folder = Path(os.environ.get("DSE_DATA", ROOT.parent / "shared"))
    if not (folder / "tenzing").is_dir() or not (folder / "matrices").is_dir():
        pytest.skip(f"no recorded data in {folder}; set DSE_DATA (see docs/results.md)")
    return folder


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep tests, and the jobs that they start, out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DSE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def shared_outcomes(tmp_path_factory, worker_id):
    """A folder for all workers of this run, so that only one of them runs each long job."""
    own = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DSE_TEST_OUTCOMES", str(own if worker_id == "master" else own.parent))
        yield

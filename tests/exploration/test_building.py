from types import SimpleNamespace

import pytest

from dse.exploration.building import _function_and_settings
from dse.exploration.options import Options


@pytest.mark.parametrize(
    ("given", "on_gpu", "stored", "rows"),
    [
        ({}, False, None, 150_000),
        ({}, True, None, 10_000_000),
        ({"rows": "7"}, True, None, 7),
        ({}, True, {"rows": 150_000}, 150_000),
    ],
)
def test_a_gpu_has_default_sizes_of_its_own_unless_a_run_is_resumed(given, on_gpu, stored, rows):
    earlier = stored and SimpleNamespace(settings=stored)
    assert _function_and_settings(Options("spmv", given), on_gpu, earlier)[2]["rows"] == rows

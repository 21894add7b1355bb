"""The cuda backend under MPI on two ranks. The scenarios are in job_backend and job_double."""

import pytest

from tests.execute.cuda.devices import DEVICES, lacks_libclang, outcomes

pytestmark = pytest.mark.mpi


def skip_without_libclang(scenario):
    if lacks_libclang(scenario):
        pytest.skip("libclang is not installed")


@pytest.fixture(scope="module", params=["native", pytest.param("python", marks=pytest.mark.slow)])
def executor(request):
    return request.param


@pytest.fixture(scope="module", params=DEVICES)
def ran(request, executor):
    job = {"double": "job_double", "gpu": "job_backend"}[request.param]
    return outcomes(request.param, f"tests.execute.cuda.{job}", EXECUTOR=executor)


@pytest.fixture(scope="module")
def on_double(executor):
    return outcomes("double", "tests.execute.cuda.job_double", EXECUTOR=executor)


@pytest.mark.parametrize("case", ["spmv", "halo", "cg", "pipeline"])
def test_both_executors_tell_the_device_the_same(case):
    for native, python in outcomes("double", "tests.execute.cuda.job_double", EXECUTOR="native")[
        f"calls of {case}"
    ]:
        assert {"'launch'", "'copy'", "'record'", "'host wait'"} <= {call[0] for call in native}
        assert native == python


@pytest.mark.parametrize(
    "name",
    [
        "narrow arguments",
        "a null pointer",
        "a NumPy ufunc",
        "set-up that reads an input",
        "a library's own stream",
        "an array from the user's stream",
        "64 KiB of shared memory",
        "options in a list",
        "a grid of three axes",
        "a grid given in blocks",
        "an enum and a struct",
        "a C launcher on the op's stream",
        "borrowed memory on both sides",
        "read-only borrowed memory",
        "two sets of constants",
        "a struct of pointers and a value",
    ],
)
def test_right_answers(ran, name):
    skip_without_libclang(name)
    assert ran[name] == [["ok", ""]] * 2


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("a syntax error", ["On rank 1", "does not compile", "oops"]),
        ("no such function", ["no single __global__ function named 'scales'"]),
        ("a block over the kernel's bound", ["blocks of 1 to 128 threads, not 256"]),
        ("a block over any bound", ["blocks of 1 to 1024 threads, not 2048"]),
        ("a broken warp", ["multiple of 32 threads, not 48"]),
        ("no lanes", ["lanes of at least 1"]),
        ("too many blocks", ["blocks, which is too many"]),
        ("too much shared memory", ["16,777,216 bytes of shared memory"]),
        ("a missing argument", ["4 parameters, but is given 3"]),
        ("a block too deep", ["at most 64 threads along z, not 1 x 1 x 128"]),
        ("a C function with no stream", ["has no cudaStream_t parameter"]),
        ("a C launcher's status", ["launch_copy returned status 7"]),
        ("host memory borrowed for the device", ["'x' cannot be used. It is in host memory"]),
        ("no CUDA version", ["no version for the cuda backend"]),
    ],
)
def test_what_cannot_launch_is_a_failed_trial_on_every_rank(ran, name, words):
    skip_without_libclang(name)
    first, second = ran[name]
    assert first == second
    status, message = first
    assert status == "failed"
    for each in ["double (job_backend.py:", *words]:
        assert each in message


def test_a_launch_that_only_cuda_refuses_is_a_failed_trial(on_double):
    for status, message in on_double["a launch that only CUDA refuses"]:
        assert status == "failed"
        assert (
            "double (job_backend.py:" in message and "cuLaunchKernel returned status 1" in message
        )


def test_every_variant_of_a_file_runs_or_is_a_failed_trial(ran):
    skip_without_libclang("variants")
    for tile, rows, status, message in ran["variants"][0]:
        assert status == ("ok" if tile < 64 and tile * rows <= 1024 else "failed"), message
        if tile == 64:
            assert "-DROWS=" in message and "transpose.cu" in message and "too wide" in message


def test_each_variant_is_compiled_once_and_pinned_memory_is_let_go(on_double):
    skip_without_libclang("variants")
    assert on_double["compilations"] == [[1] * 3] * 2  # The fourth does not compile.
    assert on_double["still pinned"] == [0, 0]


def test_a_wrong_kernel_is_a_wrong_trial(ran):
    status, message = ran["a wrong factor"][0]
    assert status == "wrong"
    assert "is 3.0 instead of 2.0" in message


def test_the_fingerprint_waits_for_an_input_that_is_still_being_made(ran):
    from_the_device, from_the_host = ran["digests"][0]
    assert from_the_device == from_the_host


def test_auto_gives_each_rank_the_gpu_of_its_place_on_the_node(ran):
    for rank, found in enumerate(ran["chosen"]):
        assert found["why"] == "every rank has a GPU"
        assert found["index"] == found["current"] == rank % found["of"]
        assert found["name"] and found["pci"]


def test_a_run_with_nvtx_ranges_is_right(ran):
    assert all(error < 1e-12 for error in ran["annotated"])


def test_nvtx_ranges_name_the_steps_and_are_closed(on_double):
    ranges = on_double["ranges"][0]
    assert ranges[::2].count("y_local on stream 0") == 2
    assert set(ranges[1::2]) == {None}


@pytest.mark.parametrize("product", ["thread", "cuSPARSE"])
def test_every_removed_sync_gives_a_wrong_answer(on_double, product):
    found = dict(on_double[f"syncs of {product}"][0])
    assert found.pop("none") == ""
    assert len(found) == 8
    assert [sync for sync, problem in found.items() if "'y' differs" not in problem] == []


def test_an_iteration_leaves_nothing_queued_and_descriptors_are_freed(on_double):
    for found in on_double["leftovers"]:
        assert (found["queued"], found["descriptors"]) == (0, 0)
        assert found["made"] > 0


@pytest.mark.parametrize(
    ("machine", "backend", "why", "indices"),
    [
        ("four GPUs", "cuda", "every rank has a GPU", [0, 1]),
        ("one GPU", "cuda", "as asked", [0, 0]),
        ("a node each", "cuda", "every rank has a GPU", [0, 0]),
        ("no GPU", "cpu", "no rank has a GPU", [None, None]),
        ("cpu asked for", "cpu", "as asked", [None, None]),
    ],
)
def test_the_choice_of_backend_and_gpu(on_double, machine, backend, why, indices):
    assert on_double[machine] == [[backend, why, index] for index in indices]


@pytest.mark.parametrize(
    ("machine", "words"),
    [
        ("a mix", "Rank 1 has a GPU, but rank 0 has none"),
        ("cuda asked for in vain", "no rank has a GPU"),
        ("an old driver", "cannot use a GPU on rank 1: CUDARuntimeError"),
        ("no CuPy", "cannot use a GPU on rank 0: ModuleNotFoundError"),
    ],
)
def test_nobody_falls_back_to_the_cpu_unawares(on_double, machine, words):
    first, second = on_double[machine]
    assert first == second
    assert words in first
    assert "--backend cpu" in first


def test_device_buffers_go_to_mpi_only_if_every_rank_says_so(on_double):
    assert on_double["staging"] == [["none", "reductions", "all", "all", "none"]] * 2

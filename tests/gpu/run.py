"""`make test-gpu`: install from the kit with no network, then test and explore on the GPU.

With --stand-in it is a rehearsal, on the tests' double of CuPy and of the driver.
"""

import argparse
import ctypes
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import time
import traceback
from importlib.util import find_spec
from pathlib import Path

from steps import ROOT, Steps

KIT = ROOT / "gpu-kit"
# Too large for the kit, by the module and its package.
EXPECTED = {"numpy": "numpy", "scipy": "scipy", "sklearn": "scikit-learn", "numba": "numba"}
EXPECTED |= {"matplotlib": "matplotlib"}
CARRIED = ["jinja2", "networkx", "rich", "setuptools", "threadpoolctl", "typer", "hypothesis"]
CARRIED += ["pytest", "pytest-timeout", "pytest-xdist"]
# With sm among the transports, Open MPI would fall back to it in silence.
ONE_NODE = {"opal_cuda_support": "1", "pml": "ob1", "btl": "self,smcuda", "coll": "^ucc"}


def check_machine(stand_in):
    expected = EXPECTED | {"pip": "pip"} | ({} if stand_in else {"cupy": "cupy-cuda13x or 12x"})
    problems = [
        f"{name} is not installed." for module, name in expected.items() if not find_spec(module)
    ]
    if not (KIT / "wheels").is_dir():
        problems.append("There is no kit. Run `make gpu-kit` where there is a network.")
    if sys.version_info[:2] not in ((3, 11), (3, 12)):
        problems.append(f"The kit is for Python 3.11 and 3.12, not {sys.version.split()[0]}.")
    try:
        if not stand_in and ctypes.CDLL("libcuda.so.1").cuInit(0):
            problems.append("The CUDA driver finds no GPU.")
    except OSError:
        problems.append("There is no GPU: the CUDA driver is not installed.")
    if problems:
        sys.exit("\n".join(problems))


def install(prefix):
    """Beside the machine's own packages, which it leaves alone. Returns each MPI's variables."""
    site = sysconfig.get_path("platlib", "posix_prefix", {"platbase": prefix, "base": prefix})
    os.environ["PYTHONPATH"] = os.pathsep.join([str(ROOT), site])
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--prefix", prefix]
    pip += [
        "--no-warn-script-location",
        "--find-links",
        KIT / "wheels",
        "--find-links",
        KIT / "mpich",
    ]
    subprocess.run([*pip, *CARRIED], check=True)
    # The machine's own mpi4py may be built for an MPI that is not there.
    subprocess.run([*pip, "--ignore-installed", "mpi4py", "mpich", "setuptools"], check=True)
    # Only for the entry points: the code that runs is the checkout's.
    source = prefix / "source"
    source.mkdir()
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    subprocess.run(
        [*pip, "--ignore-installed", "--no-deps", "--no-build-isolation", source], check=True
    )

    def using(home, library):
        return {"MPI4PY_LIBMPI": str(home / "lib" / library), "MPIRUN": str(home / "bin/mpirun")}

    libraries = {"mpich": using(prefix, "libmpi.so.12")}
    if (KIT / "openmpi.tar.xz").exists():
        home = prefix / "openmpi"
        with tarfile.open(KIT / "openmpi.tar.xz") as packed:
            packed.extractall(home, filter="data")
        libraries["openmpi"] = {
            **using(home, "libmpi.so.40"),
            **dict.fromkeys(("OPAL_PREFIX", "PRTE_PREFIX", "PMIX_PREFIX"), str(home)),
            **{f"OMPI_MCA_{name}": value for name, value in ONE_NODE.items()},
            "PMIX_MCA_pcompress_base_silence_warning": "1",
            "LD_LIBRARY_PATH": f"{home / 'lib'}:{os.environ.get('LD_LIBRARY_PATH', '')}".strip(":"),
        }
    return libraries


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stand-in", action="store_true")
    parser.add_argument("--out", type=Path, default=ROOT / "runs", help="gets one archive")
    parser.add_argument("--budget", type=int, default=60, help="of each exploration")
    parser.add_argument("--seconds", type=float, default=540, help="for all steps together")
    given = parser.parse_args()
    check_machine(given.stand_in)
    given.out.mkdir(parents=True, exist_ok=True)
    archive = given.out / time.strftime("gpu-%Y%m%d-%H%M%S.zip")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Stopped by SIGTERM."))
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["DSE_CACHE"] = scratch
        (results := Path(scratch, "results")).mkdir()
        steps = Steps(results, archive, given.seconds)
        try:
            run_steps(steps, Path(scratch), given)
        except BaseException:
            steps.say(traceback.format_exc())
            raise
        finally:
            steps.pack()
            print(f"The logs and run folders are in {archive}.")
    sys.exit(f"Failed: {', '.join(steps.failed)}." if steps.failed else 0)


def run_steps(steps, scratch, given):
    if given.stand_in:
        steps.say("A rehearsal: no time here is a GPU's.")
    libraries = install(scratch)
    sys.path[:0] = os.environ["PYTHONPATH"].split(os.pathsep)
    aware = "openmpi" in libraries and has_cuda_transport(steps, libraries, given.stand_in)
    if "openmpi" in libraries and (given.stand_in or not aware):
        libraries["openmpi"]["OMPI_MCA_btl"] = "self,sm"
        libraries["openmpi"]["OMPI_MCA_opal_cuda_support"] = "0"
    # Timings come first, since nothing but a GPU can give them.
    take_timings(steps, libraries["openmpi" if aware else "mpich"], given)
    run_tests(steps, libraries, scratch, given.stand_in)


def has_cuda_transport(steps, libraries, stand_in):
    """Open MPI claims CUDA support even where it has fallen back to a transport with none."""
    from tests import jobs

    variables = {**libraries["openmpi"], "OMPI_MCA_btl_base_verbose": 100}
    if stand_in:  # The plugins need a libcuda.so.1 to load, but must not call it.
        variables["LD_LIBRARY_PATH"] += f":{idle_driver(Path(variables['OPAL_PREFIX']))}"
        variables["OMPI_MCA_accelerator"] = "null"
    script = "from mpi4py import MPI; MPI.COMM_WORLD.Barrier()"
    command = [variables["MPIRUN"], "-n", 2, sys.executable, "-c", script]
    steps.run(0.05, transport=(command, jobs.environment(**variables)))
    if "transport" not in steps.failed and "Using smcuda btl" not in steps.log("transport"):
        steps.fail("transport", "Open MPI does not use smcuda")
    return "transport" not in steps.failed


def idle_driver(home):
    """A folder with a libcuda.so.1 in which every call that Open MPI's plugins know of fails."""
    needed = subprocess.check_output(["nm", "-Du", *home.glob("lib/openmpi/*.so")], text=True)
    names = set(re.findall(r"\bcu[A-Z]\w+", needed))
    code = "".join(f"int {name}(void) {{ return 1; }}" for name in names)
    (folder := home / "idle-driver").mkdir()
    command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", folder / "libcuda.so.1"]
    subprocess.run(command, input=code, text=True, check=True)
    return folder


def take_timings(steps, library, given):
    from tests import jobs
    from tests.execute.cuda.devices import DOUBLE_LOADS, environment_for

    variables = dict(library)
    if given.stand_in:
        double = environment_for("double")
        double["LD_LIBRARY_PATH"] += f":{library.get('LD_LIBRARY_PATH', '')}"
        variables |= double | DOUBLE_LOADS
    environment = jobs.environment(**variables)
    count = "import cupy; print(cupy.cuda.runtime.getDeviceCount())"
    cards = min(4, int(jobs.run([sys.executable, "-c", count], **variables).stdout))

    def explore(name, ranks, program, size, small, *flags):
        command = [library["MPIRUN"], "-n", ranks, *jobs.DSE, "explore", program, *flags]
        command += ["--backend", "cuda", "--out", steps.folder / name]
        command += ["--set", small if given.stand_in else size]
        command += ["--budget", 10 if given.stand_in else given.budget]
        steps.run(0.22, **{name: (command, environment)})
        if name not in steps.failed:
            statuses = json.loads((steps.folder / name / "report.json").read_text())["statuses"]
            if set(statuses) != {"ok"}:
                steps.fail(name, f"its trials are {statuses}")

    # Two ranks on one card take turns, so only the run that needs a peer may share one.
    explore("halo-past-the-cache", cards, "halo", "size=384", "size=4")
    tuned = ("spmv", "rows=150000", "rows=200", "--set", "tune=true")
    explore("spmv-with-a-peer", max(cards, 2), *tuned)
    benchmark = [sys.executable, "benchmarks/executors.py", "--backend", "cuda"]
    benchmark += ["--rounds", 3 if given.stand_in else 100]
    steps.run(0.1, executors=([library["MPIRUN"], "-n", cards, *benchmark], environment))


def run_tests(steps, libraries, scratch, stand_in):
    from tests import jobs

    wanted = ["-k", "double", "-m", "mpi"] if stand_in else ["-m", "gpu"]
    workers = min(3, max(1, os.cpu_count() // 4))
    command = [sys.executable, "-m", "pytest", "-v", "-n", workers, "--dist", "loadfile", *wanted]
    command += ["--tb", "short", "-p", "no:cacheprovider"]
    for name in ("backend", "commands", "programs"):
        command.append(f"tests/execute/cuda/test_{name}.py")
    commands = {
        f"tests-{name}": (command, jobs.environment(**variables))
        for name, variables in libraries.items()
    }
    tools = ["cmake", "make", "g++"] if stand_in else ["cmake", "make", "g++", "nvcc"]
    missing = [name for name in tools if not shutil.which(name)]
    if not find_spec("clang"):
        missing.append("libclang (too large for the kit)")
    if missing:
        steps.say(f"NOT RUN: docs/cpp.md, which needs {' and '.join(missing)}.")
    else:
        from tests.export import tutorial

        # Its answer is checked. Its ranks share the card with the tests, so its times mean little.
        path = f"{Path(libraries['mpich']['MPIRUN']).parent}:{os.environ['PATH']}"
        environment = jobs.environment(**libraries["mpich"], PATH=path)
        commands["cpp"] = tutorial.command(scratch / "cpp", gpu=not stand_in), environment
    steps.run(1, **commands)
    for run in scratch.glob("cpp/docs/cpp/runs/*"):
        shutil.copytree(run, steps.folder / f"cpp-{run.name}")


if __name__ == "__main__":
    main()

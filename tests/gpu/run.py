"""`make test-gpu`: install from the kit with no network, then test and explore on the GPU.

With --stand-in it is a rehearsal, on the tests' double of CuPy and of the driver.
"""

import argparse
import ctypes
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
KIT = ROOT / "gpu-kit"
# Too large for the kit, by the module and its package.
EXPECTED = {"numpy": "numpy", "scipy": "scipy", "sklearn": "scikit-learn", "numba": "numba"}
EXPECTED |= {"matplotlib": "matplotlib"}
CARRIED = ["jinja2", "networkx", "rich", "setuptools", "threadpoolctl", "typer", "hypothesis"]
CARRIED += ["pycparser", "pytest", "pytest-timeout", "pytest-xdist"]
ONE_NODE = {"opal_cuda_support": "1", "pml": "ob1", "btl": "self,sm,smcuda", "coll": "^ucc"}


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
            "LD_LIBRARY_PATH": f"{home / 'lib'}:{os.environ.get('LD_LIBRARY_PATH', '')}".strip(":"),
        }
    return libraries


class Steps:
    def __init__(self, folder):
        self.folder, self.failed, self._began = folder, [], time.monotonic()
        self.left_out = []

    def run(self, variables, **commands):
        """All at once, each with a log of its own."""
        from tests import jobs

        started = {
            name: jobs.start(command, ROOT, **variables.get(name, variables[""]))
            for name, command in commands.items()
        }
        for name, process in started.items():
            try:
                result = jobs.finish(process, max(1, 450 - (time.monotonic() - self._began)))
                status, text = result.returncode, result.stdout + result.stderr
            except subprocess.TimeoutExpired:
                status, text = "no time left", "".join(process.communicate())
            (self.folder / f"{name}.log").write_text(text)
            self.failed += [name] * bool(status)
            verdict = f"FAILED ({status})" if status else "passed"
            print(f"{name}: {verdict}, at {time.monotonic() - self._began:.0f} s")
            print(
                "".join(f"    {line}\n" for line in text.splitlines()[-25 if status else -1 :]),
                flush=True,
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stand-in", action="store_true")
    parser.add_argument(
        "--out", type=Path, default=ROOT / "runs" / time.strftime("gpu-%Y%m%d-%H%M%S")
    )
    parser.add_argument("--budget", type=int, default=100, help="of each exploration")
    given = parser.parse_args()
    if given.stand_in:
        print("A rehearsal: no time below is a GPU's.")
    check_machine(given.stand_in)
    given.out.mkdir(parents=True, exist_ok=True)
    steps = Steps(given.out)
    with tempfile.TemporaryDirectory() as scratch:
        libraries = install(Path(scratch))
        sys.path[:0] = os.environ["PYTHONPATH"].split(os.pathsep)
        os.environ["DSE_CACHE"] = scratch
        test(steps, libraries, given.stand_in)
        explore(steps, libraries, given.stand_in, given.budget)
    print(f"The logs and run folders are in {given.out}.", *steps.left_out, sep="\n")
    sys.exit(f"Failed: {', '.join(steps.failed)}." if steps.failed else 0)


def test(steps, libraries, stand_in):
    wanted = ["-k", "double", "-m", "mpi"] if stand_in else ["-m", "gpu"]
    workers = min(3, max(1, os.cpu_count() // 4))
    command = [sys.executable, "-m", "pytest", "-q", "-n", workers, "--dist", "loadfile", *wanted]
    command += ["--tb", "short", "-p", "no:cacheprovider"]
    command += [
        f"tests/execute/cuda/test_{name}.py" for name in ("backend", "commands", "programs")
    ]
    variables = {f"tests-{name}": each for name, each in libraries.items()}
    commands = dict.fromkeys(variables, command)
    tools = ["cmake", "make", "g++"] + ["nvcc"] * (not stand_in)
    if missing := [name for name in tools if not shutil.which(name)]:
        steps.left_out.append(f"NOT RUN: docs/cpp.md, which needs {' and '.join(missing)} on PATH.")
    else:
        from tests.export import tutorial

        # Its answer is checked. Its ranks share the card with the tests, so its times mean little.
        commands["cpp"] = tutorial.command(steps.folder / "cpp", gpu=not stand_in)
        tools = Path(libraries["mpich"]["MPIRUN"]).parent
        variables["cpp"] = {**libraries["mpich"], "PATH": f"{tools}:{os.environ['PATH']}"}
    steps.run({"": {}, **variables}, **commands)


def explore(steps, libraries, stand_in, budget):
    from tests import jobs
    from tests.execute.cuda.devices import DOUBLE_LOADS, environment_for

    variables = dict(libraries["mpich" if stand_in else max(libraries)])
    if stand_in:
        variables |= environment_for("double") | DOUBLE_LOADS
    launch = [variables["MPIRUN"], "-n"]
    # Two ranks on one card take turns, so schedules are timed on one rank for each card.
    count = "import cupy; print(cupy.cuda.runtime.getDeviceCount())"
    ranks = min(4, int(jobs.run([sys.executable, "-c", count], **variables).stdout))
    benchmark = [sys.executable, "benchmarks/executors.py", "--backend", "cuda"]
    steps.run(
        {"": variables}, executors=[*launch, ranks, *benchmark, "--rounds", 3 if stand_in else 100]
    )
    for program, small in (("spmv", "rows=200"), ("halo", "size=4")):
        folder = steps.folder / program
        flags = ["--set", small, "--budget", 10] if stand_in else ["--budget", budget]
        flags += ["--set", "tune=true"] * (program == "spmv")
        command = [
            *launch,
            ranks,
            *jobs.DSE,
            "explore",
            program,
            "--backend",
            "cuda",
            "--out",
            folder,
        ]
        steps.run({"": variables}, **{program: [*command, *flags]})
        if program not in steps.failed:
            statuses = json.loads((folder / "report.json").read_text())["statuses"]
            steps.failed += [f"{program}, whose trials are {statuses}"] * (set(statuses) != {"ok"})


if __name__ == "__main__":
    main()

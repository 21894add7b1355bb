"""Compile the device code of a whole .cu file, as the application's own build does."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from dse.execute.cuda_source.unit import Compiled, CompileError, Unit, probes

# These only allow more, and many builds have them.
_OPTIONS = ("--extended-lambda", "--expt-relaxed-constexpr")
_VARIABLES = (
    "CPATH",
    "CPLUS_INCLUDE_PATH",
    "NVCC_CCBIN",
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
)
# To take an address makes a template's instance, and puts its symbol in the PTX.
_TAKE_ADDRESS = 'asm volatile("// %0" :: "l"(&{}));'
_ADDRESS_TAKEN = re.compile(r"(dse_probe_(\d+)I\w+\(\)\s*\{[^}]*?mov\.u64\s+%\w+, )([\w$]+);")


class Nvcc:
    name = "nvcc"

    def __init__(self) -> None:
        """Raises OSError if it is not installed."""
        homes = filter(None, map(os.environ.get, ("CUDA_HOME", "CUDA_PATH")))
        places = [os.environ.get("PATH", ""), *(f"{home}/bin" for home in homes)]
        self._path = shutil.which("nvcc", path=os.pathsep.join(places)) or "nvcc"
        about = subprocess.run([self._path, "--version"], capture_output=True, text=True).stdout
        if not (release := re.search(r"release (\d+)", about)):
            raise OSError(f"{self._path} does not tell its version.")
        self.major = int(release[1])
        self.identity = about, [os.environ.get(name) for name in _VARIABLES]

    def compile(self, unit: Unit, names: Sequence[str], architecture: int) -> Compiled:
        with TemporaryDirectory(prefix="dse-") as folder:
            source, ptx, cubin, read = (
                Path(folder, f"dse_unit.{kind}") for kind in ("cu", "ptx", "cubin", "d")
            )
            source.write_text(unit.text + probes(names, _TAKE_ADDRESS) + unit.claims, "utf-8")
            options = [f"-arch=sm_{architecture}", *_OPTIONS, *unit.options]
            self._run(unit, *options, "-ptx", source, "-o", ptx, "-MD", "-MF", read)
            text = ptx.read_text("utf-8", errors="replace")
            taken = {int(place): symbol for _, place, symbol in _ADDRESS_TAKEN.findall(text)}
            symbols = {name: taken.get(place, "") for place, name in enumerate(names)}
            # The binary is then as the application's, in which no kernel holds another's address.
            text = _ADDRESS_TAKEN.sub(r"\g<1>0;", text)
            text = text.replace("\n.entry ", "\n.visible .entry ")  # Static kernels too.
            ptx.write_text(text, "utf-8")
            self._run(unit, *options, "-cubin", ptx, "-o", cubin)
            rule = re.findall(r"(?:\\ |[^\s\\])+", os.fsdecode(read.read_bytes()))  # For make.
            files = [each.replace("\\ ", " ") for each in rule]
            # It also lists the names that #line gives, which need not be files.
            headers = tuple(filter(os.path.isfile, set(files[2:]) - {str(source), str(unit.file)}))
            return Compiled(self.name, cubin.read_bytes(), text, symbols, headers)

    def _run(self, unit: Unit, *arguments: object) -> None:
        # Folders go in a variable, since nvcc hands its options to a shell.
        folders = [*map(str, unit.folders), *filter(None, [os.environ.get("CPATH")]), *_for_mpi()]
        done = subprocess.run(
            [self._path, *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, "CPATH": os.pathsep.join(folders)},
            encoding="utf-8",
            errors="replace",
        )
        if done.returncode:
            raise CompileError(done.stdout)


def _for_mpi() -> list[str]:
    """An application's build gets the folder of mpi.h from mpicc."""
    wrapper = shutil.which("mpicc")
    roots = [Path(sys.prefix), *([Path(wrapper).resolve().parents[1]] if wrapper else [])]
    return [str(root / "include") for root in roots if (root / "include/mpi.h").is_file()][:1]

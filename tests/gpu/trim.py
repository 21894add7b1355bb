"""Pack what one node needs of a conda environment's Open MPI: python trim.py PREFIX ARCHIVE."""

import re
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

prefix, archive = Path(sys.argv[1]).resolve(), sys.argv[2]
programs = [prefix / "bin" / name for name in ("mpirun", "prte", "prted", "prterun")]
# The smcuda transport needs the two caches of registered memory.
components = ("accelerator_cuda", "btl_smcuda", "rcache_gpusm", "rcache_rgpusm")
plugins = [prefix / f"lib/openmpi/mca_{name}.so" for name in components]
files = {*programs, *plugins, prefix / "lib/libmpi.so.40"}
listed = subprocess.run(["ldd", *files], capture_output=True, text=True).stdout
files |= {
    prefix / "lib" / name for name in re.findall(rf"(\S+) => {re.escape(str(prefix))}", listed)
}
with (
    tarfile.open(archive, "w:xz", dereference=True) as packed,
    tempfile.NamedTemporaryFile() as lean,
):
    for file in sorted(files):
        subprocess.run(["strip", "--strip-unneeded", "-o", lean.name, file], check=True)
        Path(lean.name).chmod(0o755)
        packed.add(lean.name, file.relative_to(prefix))
    for name in ("openmpi", "prte", "pmix"):
        packed.add(prefix / "share" / name, f"share/{name}")

"""Pack what one node needs of a conda environment's Open MPI: python trim.py PREFIX ARCHIVE."""

import re
import subprocess
import sys
import tarfile
from pathlib import Path

prefix, archive = Path(sys.argv[1]).resolve(), sys.argv[2]
programs = [prefix / "bin" / name for name in ("mpirun", "prte", "prted", "prterun")]
plugins = [file for file in prefix.glob("lib/openmpi/*.so") if "cuda" in file.name]
files = {*programs, *plugins, prefix / "lib/libmpi.so.40"}
listed = subprocess.run(["ldd", *files], capture_output=True, text=True).stdout
files |= {
    prefix / "lib" / name for name in re.findall(rf"(\S+) => {re.escape(str(prefix))}", listed)
}
with tarfile.open(archive, "w:xz", dereference=True) as packed:
    for file in sorted(
        [*files, *(prefix / "share" / name for name in ("openmpi", "prte", "pmix"))]
    ):
        packed.add(file, file.relative_to(prefix))

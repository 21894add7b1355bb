"""The commands and code of docs/cpp.md, as the page gives them."""

import re
import shlex
import shutil
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "cpp.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def command(folder, gpu=False, only=""):
    """Runs the lines that start with `only`, in a copy of the sources under `folder`."""
    unwanted = shutil.ignore_patterns("build", "runs")
    shutil.copytree(DOCS / "cpp", folder / "docs/cpp", ignore=unwanted, dirs_exist_ok=True)
    script = "".join(blocks("sh")).replace("\\\n", "")
    if gpu:  # The tests' MPI takes no device memory.
        script = script.replace("cmake -B build", "cmake -B build -DGPU=ON -DMANAGED=ON")
        script = script.replace("--backend cpu", "--backend cuda")
    lines = [line for line in script.splitlines() if line.startswith(("cd ", only))]
    return ["bash", "-exc", "\n".join([f"cd {shlex.quote(str(folder))}", *lines])]

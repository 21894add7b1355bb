"""Fit the platforms that ship for the bundled SpMV, one to each recorded table.

python benchmarks/recorded_platform.py FOLDER_OF_TABLES
"""

import argparse
from dataclasses import replace
from pathlib import Path

from dse.model.timeline.calibrate import fit_platform
from dse.model.timeline.matching import in_terms_of
from dse.model.timeline.platform_file import to_toml
from dse.model.timeline.sim import SHIPPED, program_bytes
from dse.program.standin import structure_of
from dse.programs.spmv import spmv
from dse.records.tenzing import read_table

RANKS = 4
PREAMBLE = """\
# Fitted to timings that Carl Pearson and colleagues at Sandia recorded with Tenzing on one node of
# Perlmutter (arXiv 2203.02530; github.com/sandialabs/tenzing). Their final add kernel is empty.
# Written by: python benchmarks/recorded_platform.py FOLDER_OF_TABLES
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds spmv-ROWS.csv")
    paths = sorted(parser.parse_args().folder.glob("spmv-*.csv"))
    if not paths:
        parser.error("the folder holds no table named spmv-ROWS.csv.")
    for path in paths:
        structure = structure_of(spmv, RANKS, {"rows": int(path.stem.removeprefix("spmv-"))})
        platform = fit_platform(in_terms_of(structure, read_table(path).record), rounds=20)
        settings = {**platform.settings, "program_bytes": program_bytes(structure)}
        text = PREAMBLE + to_toml(replace(platform, settings=settings))
        (SHIPPED / f"{path.stem}.toml").write_text(text, encoding="utf-8")
        print(platform.description)


if __name__ == "__main__":
    main()

"""Fit the platforms that ship for the bundled SpMV, one to each recorded table.

python benchmarks/recorded_platform.py FOLDER_OF_TABLES
"""

import argparse
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from dse.exploration.building import build_without_mpi
from dse.exploration.options import Options
from dse.measure.sim import SHIPPED, program_bytes
from dse.model.timeline.calibrate import fit_platform
from dse.model.timeline.matching import in_terms_of
from dse.model.timeline.platform import Platform
from dse.programs.spmv import spmv
from dse.records.source import read_source

RANKS = 4
PREAMBLE = """\
# Fitted to timings that Carl Pearson and colleagues at Sandia recorded with Tenzing on one node of
# Perlmutter (arXiv 2203.02530; github.com/sandialabs/tenzing). Their final add kernel is empty.
# Written by: python benchmarks/recorded_platform.py FOLDER_OF_TABLES
"""


def to_toml(platform: Platform) -> str:
    return "\n".join(_lines(platform.to_json(), ())) + "\n"


def _lines(table: Mapping[str, Any], path: tuple[str, ...]) -> Iterator[str]:
    plain = {key: value for key, value in table.items() if not isinstance(value, Mapping)}
    if plain and path:
        yield f"\n[{'.'.join(map(_key, path))}]"
    for key, value in plain.items():
        yield f"{_key(key)} = {_quoted(value) if isinstance(value, str) else format(value, '.3g')}"
    for key, value in table.items():
        if key not in plain:
            yield from _lines(value, (*path, key))


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _quoted(name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds spmv-ROWS.csv")
    paths = sorted(parser.parse_args().folder.glob("spmv-*.csv"))
    if not paths:
        parser.error("the folder holds no table named spmv-ROWS.csv.")
    for path in paths:
        structure = build_without_mpi(
            Options(spmv, {"rows": int(path.stem.removeprefix("spmv-"))}), RANKS
        ).plan.structure
        platform = fit_platform(in_terms_of(structure, read_source(path).record), rounds=20)
        settings = {**platform.settings, "program_bytes": program_bytes(structure)}
        text = PREAMBLE + to_toml(replace(platform, settings=settings))
        (SHIPPED / f"{path.stem}.toml").write_text(text, encoding="utf-8")
        print(platform.description)


if __name__ == "__main__":
    main()

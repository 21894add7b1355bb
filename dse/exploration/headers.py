"""The header of a new run, with the fingerprint that a resume must match."""

import platform
from enum import Enum
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from dse.core.digest import digest, file_digest
from dse.core.record import Header
from dse.exploration.building import Built
from dse.exploration.options import Options

_LIBRARIES = ("cuda-mpi-dse", "mpi4py", "numpy", "scipy", "scikit-learn", "networkx")


def program_header(
    options: Options, built: Built, environment: dict[str, Any], **rest: Any
) -> Header:
    plan, settings, digests = built
    return Header(
        plan.structure,
        streams=options.streams_for(plan.structure),
        program=options.program_name,
        settings={name: _plain(value) for name, value in settings.items()},
        fingerprint={f"setting {name}": _digest(value) for name, value in settings.items()}
        | dict(digests),
        staging=plan.staging,
        wiring=plan.wiring,
        strategy=options.strategy,
        goal=options.goal,
        seed=options.seed,
        groups=options.groups,
        environment={**environment, "warnings": list(plan.warnings)},
        **rest,
    )


def library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        for distribution in metadata.distributions(name=name):
            versions.setdefault(name, distribution.version)
    return versions


def _plain(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, Path | np.generic):
        return str(value) if isinstance(value, Path) else value.item()
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if value is None or isinstance(value, bool | int | float | str):
        return value
    # Such a value reaches the fingerprint through the program's inputs.
    return f"<{type(value).__name__}>"


def _digest(value: Any) -> str:
    if isinstance(value, Path) and value.is_file():
        return file_digest(value)
    return digest([_plain(value)])

"""The `sim` backend: times from the timeline model, with no MPI job and no GPU."""

import math
import random
from dataclasses import replace
from pathlib import Path

from dse.core.record import Record
from dse.core.schedule import Schedule
from dse.core.structure import Structure
from dse.core.trial import Trial
from dse.model.timeline.engine import trace
from dse.model.timeline.matching import in_terms_of
from dse.model.timeline.platform import Platform
from dse.model.timeline.platform_file import read_platform
from dse.model.timeline.tasks import Compiler

SHIPPED = Path(__file__).parent / "platforms"


class SimBench:
    def __init__(self, structure: Structure, platform: Platform, seed: int) -> None:
        self.platform = platform
        self._compiler = Compiler(structure)
        self._seed = seed

    def seconds(self, schedule: Schedule) -> float:
        """With no noise."""
        rows = self._compiler.compile(schedule)
        # A time of zero has no logarithm, and no ratio to others.
        return max(trace(rows, self.platform.values(self._compiler.quantities)).seconds, 1e-12)

    def measure(self, schedule: Schedule) -> Trial:
        """The noise depends on the seed and the schedule alone, so a resumed run agrees."""
        noise = self.platform["noise"]
        rng = random.Random(f"{self._seed}/{schedule!r}")
        seconds = self.seconds(schedule) * math.exp(rng.gauss(0, noise))
        return Trial(schedule, seconds=seconds, samples=(seconds,), error=noise * seconds or None)


def choose_platform(structure: Structure, source: Path | Record | None) -> Platform:
    """The platform in a file, or one fitted to a record, or else the default for the program."""
    if isinstance(source, Record):
        from dse.model.timeline.calibrate import fit_platform

        return replace(fit_platform(in_terms_of(structure, source)), program=structure.name)
    if source is not None:
        return read_platform(source, structure)
    shipped = map(read_platform, sorted(SHIPPED.glob("*.toml")))
    names = set(structure.op_names)
    fitting = [p for p in shipped if p.program == structure.name and set(p.ops) <= names]
    size = max(program_bytes(structure), 1)
    return min(fitting, key=lambda p: abs(math.log(p["program_bytes"] / size)), default=Platform())


def program_bytes(structure: Structure) -> float:
    """A measure of a program's size on one rank, by which a shipped platform is picked."""
    return sum(op.bytes or 0 for op in structure.ops)

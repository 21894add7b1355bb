"""The `sim` backend: times from the timeline model, with no MPI job and no GPU."""

import math
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dse.core.record import Record
from dse.core.schedule import Schedule
from dse.core.structure import Structure
from dse.core.trial import Trial
from dse.core.wiring import Wiring
from dse.model.timeline.matching import in_terms_of
from dse.model.timeline.platform import FACTORS, Platform
from dse.model.timeline.platform_file import read_platform
from dse.model.timeline.ranks import Ranks
from dse.model.timeline.tasks import deciders

SHIPPED = Path(__file__).parents[1] / "model" / "timeline" / "platforms"


class SimBench(Ranks):
    """Adds noise to the `seconds` of a schedule."""

    def __init__(
        self,
        structure: Structure,
        platform: Platform,
        seed: int,
        wiring: Wiring | None = None,
        ranks: int = 1,
    ) -> None:
        super().__init__(structure, platform, wiring, ranks)
        self._seed = seed
        self._aliases = _without_message_names(structure)

    def measure(self, schedule: Schedule) -> Trial:
        """The noise depends on the seed and the schedule alone, so a resumed run agrees."""
        noise = self.platform["noise"]
        steps = tuple(s._replace(op=self._aliases.get(s.op, s.op)) for s in schedule.steps)
        rng = random.Random(f"{self._seed}/{schedule._replace(steps=steps)!r}")
        seconds = self.seconds(schedule) * math.exp(rng.gauss(0, noise))
        return Trial(schedule, seconds=seconds, samples=(seconds,), error=noise * seconds or None)


def _without_message_names(structure: Structure) -> dict[str | None, str]:
    """Posts, waits and their copies, named by kind and place, so that no name changes the noise."""
    aliases: dict[str | None, str] = {}
    counts: Counter[str] = Counter()
    for op in structure.ops:
        if (op.transfer or op.staging) and op.name not in aliases:
            stem = f"{op.kind}_{op.transfer}"
            aliases[op.name] = f"{stem}{counts[stem] or ''}"
            counts[stem] += 1
    return aliases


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


def guess_warnings(structure: Structure, platform: Platform) -> list[str]:
    """Name the kernels and decisions whose times sim has nothing to tell by."""
    guessed: dict[str, None] = {}
    priced: set[str] = set()
    for op in structure.ops:
        names = (op.name, op.group or op.name)
        stated = {key for name in names for key in platform.ops.get(name, {})}
        unsized = op.kind == "kernel" and (op.flops, op.bytes, op.touched) == (None,) * 3
        if unsized and not stated & {"seconds", FACTORS["seconds"]}:
            guessed[names[1]] = None
        priced.update(key for name in names for key in platform.scales.get(name, {}))
    felt = {name for names in deciders(structure).values() for name in names}
    alike = [
        each.name
        for each in structure.decisions
        if (each.kind == "parameter" or each.op) and len(each.values) > 1
        if each.name not in priced and each.name in felt
    ]
    found = []
    if guessed:
        seconds = platform["least_kernel"] + platform["unknown_work"]
        found.append(
            f"sim guesses {seconds * 1e6:g} µs for each kernel that names no buffer and has no "
            f"flops= or bytes=: {_some(list(guessed))}. State them, or the advice may not hold."
        )
    if alike:
        found.append(
            f"sim gives one time to every value of {_some(alike)}, so the best schedule's is "
            f"arbitrary. Use cpu or cuda, or a --platform that has their times."
        )
    return found


def _some(names: Sequence[str]) -> str:
    shown = ", ".join(names[:6])
    return f"{shown} and {len(names) - 6} more" if len(names) > 6 else shown


def program_bytes(structure: Structure) -> float:
    """A measure of a program's size on one rank, by which a shipped platform is picked."""
    return sum(op.bytes or 0 for op in structure.ops)

"""Everything that a run folder or a recorded table holds, in memory."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeVar

from dse.core.journal import Line, Part
from dse.core.schedule import Schedule, without_syncs
from dse.core.statistic import estimate
from dse.core.structure import Structure
from dse.core.trial import Retime, Trial
from dse.core.wiring import Wiring

Goal = Literal["rules", "fastest"]
_L = TypeVar("_L", bound=Line)


@dataclass(frozen=True)
class WarmStart:
    """Trials of another run, in this program's terms. They only guide, and may be on any scale."""

    source: str  # As typed after --from.
    provenance: str
    schedules: tuple[Schedule, ...]  # Fastest first.
    seconds: tuple[float | None, ...]  # None for those that did not work, which come last.


class PlayOff(NamedTuple):
    """The finalists' raw samples, which pair up by position: one for each round."""

    samples: Mapping[int, tuple[float, ...]]  # By trial, over all heats.
    heats: int  # How many times it was held.
    after: int  # How many trials had ended by then.


@dataclass(frozen=True)
class Header:
    """What is fixed when a run starts."""

    structure: Structure
    backend: str  # cuda, cpu, sim or replay
    streams: int
    ranks: int | None = None  # Of one group. A table does not say.
    program: str = ""  # As typed: a bundled name, file.py:function, or the replayed source.
    settings: Mapping[str, Any] = field(default_factory=dict)
    fingerprint: Mapping[str, str] = field(default_factory=dict)  # Part name -> digest.
    staging: str = "none"  # Through pinned memory: none, reductions, collectives or all.
    executor: str | None = None  # native or python; None where nothing was run.
    strategy: str | None = None  # None for a table, which no search of ours chose.
    goal: Goal = "rules"
    seed: int = 0
    groups: int = 1
    # hosts, devices and libraries; for `sim`, platform; for `replay`, origin (a few words).
    environment: Mapping[str, Any] = field(default_factory=dict)
    # The schedules that a replay may search, without their times.
    candidates: tuple[Schedule, ...] | None = None
    wiring: Wiring | None = None  # Tables and early runs have none.
    warm_start: WarmStart | None = None

    @property
    def measured(self) -> bool:
        """Whether real code was timed, here."""
        return self.backend not in ("sim", "replay")

    @property
    def how_timed(self) -> str:
        return {"sim": "simulated", "replay": "recorded"}.get(self.backend, "measured")

    @property
    def provenance(self) -> str:
        """The words that go with every time shown."""
        if self.backend == "sim":
            return "simulated on the sim backend"
        if self.backend == "replay":
            origin = self.environment.get("origin")
            return "recorded, on the replay backend" + (f" ({origin})" if origin else "")
        return f"measured on the {self.backend} backend"


@dataclass
class Record:
    """A header and its journal. Its times are raw: `dse.core.drift` puts them on one scale."""

    header: Header
    trials: list[Trial] = field(default_factory=list)
    retimes: list[Retime] = field(default_factory=list)
    entries: list[Line] = field(default_factory=list)

    def lines(self, kind: type[_L]) -> list[_L]:
        return [entry for entry in self.entries if isinstance(entry, kind)]

    @property
    def drift_checks(self) -> list[Retime]:
        """The re-timings of the reference schedule."""
        early = self.early_parts
        return [
            replace(each, seconds=estimate(each.samples)[0])
            if each.part in early and each.samples
            else each
            for each in self.retimes
            if each.purpose == "drift"
        ]

    @property
    def early_parts(self) -> set[int]:
        """The launches whose stated times are not means. Theirs are taken from the samples."""
        parts = self.lines(Part) if self.header.measured else []
        return {line.part for line in parts if line.statistic != "mean"}

    @property
    def play_off(self) -> PlayOff:
        """The latest one. It has no samples if none was held."""
        finals = [retime for retime in self.retimes if retime.purpose == "final"]
        after, part = max(((final.after, final.part) for final in finals), default=(0, 0))
        latest = [final for final in finals if (final.after, final.part) == (after, part)]
        samples: dict[int, tuple[float, ...]] = {}
        for final in latest:
            samples[final.trial] = samples.get(final.trial, ()) + final.samples
        return PlayOff(samples, len(latest) // max(1, len(samples)), after)

    @property
    def users_baseline(self) -> int | None:
        """The user's own schedule. If it left the syncs to us, in the fastest placing timed."""
        given = next((trial for trial in self.trials if trial.purpose == "baseline"), None)
        if given is None:
            return None
        launches = without_syncs(given.schedule) if given.notes.get("any_syncs") else None
        times = {
            index: trial.seconds
            for index, trial in enumerate(self.trials)
            if trial.seconds
            and (trial is given or (launches and without_syncs(trial.schedule) == launches))
        }
        rounds = self.play_off.samples
        final = {index: estimate(rounds[index])[0] for index in times if index in rounds}
        times = final or times
        return min(times, key=times.__getitem__, default=None)

    @property
    def baseline(self) -> int | None:
        """The trial to beat: the user's own schedule, or else the program as written."""
        written = (i for i, t in enumerate(self.trials) if t.purpose == "written" and t.seconds)
        own = self.users_baseline
        return next(written, None) if own is None else own

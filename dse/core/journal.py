"""The journal's lines other than trials and re-timings. docs/reference.md describes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from dse.core.spans import Span


@dataclass(frozen=True, kw_only=True)
class Line:
    kind: ClassVar[str]
    part: int = 0  # How many launches came before the one that wrote it.


@dataclass(frozen=True)
class Part(Line):
    """A launch begins."""

    kind = "part"
    host: str = ""  # With `pid`, the writer.
    pid: int = 0
    budget: int | None = None
    strategy: str | None = None
    goal: str | None = None
    seed: int = 0
    groups: int = 1
    hosts: Sequence[str] = ()
    warnings: Sequence[str] = ()
    statistic: str = "tenth percentile"  # Of the times that it wrote. Now always `mean`.


@dataclass(frozen=True)
class End(Line):
    kind = "end"
    reason: str  # budget, settled, exhausted, stopped or failed
    detail: str = ""
    elapsed: float | None = None
    searching: float | None = None  # Seconds until the last trial ended.


@dataclass(frozen=True)
class Anew(Line):
    """What stands before it no longer counts, and its trials are to be run again."""

    kind = "anew"


@dataclass(frozen=True)
class Stage(Line):
    """Stands before and after a re-timing, so that a crash can be traced to it."""

    kind = "stage"
    name: str
    done: bool


@dataclass(frozen=True)
class Interrupt(Line):
    kind = "interrupt"
    reason: str = ""
    hang: bool = False


@dataclass(frozen=True)
class Crash(Line):
    kind = "crash"
    group: int
    message: str


@dataclass(frozen=True)
class Traced(Line):
    kind = "trace"
    trial: int
    spans: Sequence[Span]
    cost: float | None = None  # The share that reading the clock added.


class OpAlone(NamedTuple):
    name: str
    seconds: float | None
    flops: float | None = None
    bytes: float | None = None


@dataclass(frozen=True)
class Roof(Line):
    """The machine's limits for each rank, and the ops of one trial with nothing beside them."""

    kind = "roofline"
    trial: int
    bandwidth: float
    flops: float
    ops: Sequence[OpAlone]
    memory_bandwidth: float | None = None
    working_set: int = 0
    method: str = ""
    domains: Sequence[Mapping[str, Any]] = ()

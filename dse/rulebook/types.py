"""What `learn_rules` returns. Times are seconds, with drift divided out."""

from collections.abc import Sequence
from dataclasses import dataclass

from dse.core.schedule import Schedule
from dse.core.structure import Structure
from dse.features.evaluation import first_followed
from dse.features.keys import Answer, Key


@dataclass(frozen=True)
class PerformanceClass:
    name: str  # FAST, MEDIUM, SLOW and so on.
    low: float  # Neighbours share a bound; the outer ones are the fastest and slowest times.
    high: float
    median: float
    count: int


@dataclass(frozen=True)
class Rule:
    class_name: str
    path: tuple[Answer, ...]  # The tree's questions from its root, with their answers.
    conditions: tuple[Answer, ...]  # The same, less those that the others imply.
    lines: tuple[str, ...]  # The conditions, merged for printing.
    seconds: float
    speedup: float  # The median of the class `against`, over `seconds`. Below 1 is slower.
    against: str  # The slowest class, or the fastest for a rule in the slowest.
    support: int  # Measured schedules under the rule.
    in_class: int  # How many of those are in its class.
    predicted_support: int  # Schedules under the rule whose times were only predicted.

    @property
    def effect(self) -> str:
        """Such as "1.3x faster than the slow class"."""
        factor = max(self.speedup, 1 / self.speedup)
        size = f"{factor:.1f}x" if factor >= 1.15 else f"{factor:.2f}x"
        way = "faster" if self.speedup >= 1 else "slower"
        return f"{size} {way} than the {self.against.lower()} class"


@dataclass(frozen=True)
class Accuracy:
    """The share of unseen schedules whose time is within `tolerance` of what their rule states."""

    value: float
    low: float  # With `high`, a 90% interval.
    high: float
    count: int
    method: str  # How it was obtained, in words.
    single_rule: float  # The score of stating one time for every schedule.
    tolerance: float


@dataclass(frozen=True)
class RuleBook:
    rules: tuple[Rule, ...]  # Fastest first.
    classes: tuple[PerformanceClass, ...]  # Fastest first.
    accuracy: Accuracy | None = None
    reason: str | None = None  # Why there are no rules, as a sentence.
    method: str = "default"
    only_noise: bool = False  # The times were tested, and could be noise alone.

    def assign(self, structure: Structure, schedules: Sequence[Schedule]) -> list[int]:
        """The index of each schedule's rule, from the printed conditions alone.

        Every schedule meets some rule. One from outside the run's space may meet several, and gets
        the first. With no rules, every index is -1.
        """
        if not self.rules:
            return [-1] * len(schedules)
        return first_followed([rule.conditions for rule in self.rules], structure, schedules)

    @property
    def questions(self) -> list[tuple[Key, tuple[Answer, ...]]]:
        """Each of the tree's questions with the answers above it, from the root downwards."""
        paths = [rule.path for rule in self.rules]
        asked = {path[:depth]: key for path in paths for depth, (key, _) in enumerate(path)}
        return [(asked[above], above) for above in sorted(asked, key=len)]

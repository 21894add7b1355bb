"""Where a rank runs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Place:
    rank: int
    host: str
    cores: list[int]  # Those that the rank is bound to.
    host_cores: int
    numa: int | None  # None if the cores span several nodes, or the system does not say.
    device: dict[str, Any]
    gpu_numa: int | None = None  # The GPU's NUMA node, if none of the rank's cores is on it.
    variables: dict[str, str] = field(default_factory=dict)  # Those that change what CUDA overlaps.


def core_share(place: Place, places: Sequence[Place]) -> float:
    """How many cores a rank has, counting each as split among the ranks that may use it."""
    users = Counter(core for each in places if each.host == place.host for core in each.cores)
    return round(sum(1 / users[core] for core in place.cores), 6)

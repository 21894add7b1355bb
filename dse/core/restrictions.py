"""Which combinations of values are valid, as tables that need no program to be read.

Giving a decision its value leaves smaller tables. Few different ones come of that, so remembering
them answers for spaces of any size without listing their combinations.
"""

import math
from collections import Counter
from dataclasses import dataclass, field
from fractions import Fraction
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

_REMEMBERED = 1 << 16


@dataclass(frozen=True)
class Restriction:
    names: tuple[str, ...]  # Of decisions: one for each axis of the table.
    shape: tuple[int, ...]
    bits: bytes = field(repr=False)
    source: str = field(default="", compare=False)  # file:line

    @classmethod
    def of(
        cls, names: tuple[str, ...], table: NDArray[np.bool_], source: str = ""
    ) -> "Restriction":
        return cls(names, table.shape, np.packbits(table).tobytes(), source)

    @property
    def table(self) -> NDArray[np.bool_]:
        """Indexed by the positions of the decisions' values."""
        bits = np.unpackbits(np.frombuffer(self.bits, np.uint8))[: math.prod(self.shape)]
        return bits.view(bool).reshape(self.shape)


Restrictions = frozenset[Restriction]
_IMPOSSIBLE = frozenset({Restriction.of((), np.array(False))})


def given(restrictions: Restrictions, name: str, position: int) -> Restrictions:
    """What is left to be met once a decision has the value at this position."""
    met = {each for each in restrictions if name in each.names}
    left = restrictions.difference(met).union(*(_slices(each, name)[position] for each in met))
    return _IMPOSSIBLE if left >= _IMPOSSIBLE else left


@lru_cache(_REMEMBERED)
def can_be_met(restrictions: Restrictions) -> bool:
    if not restrictions or restrictions == _IMPOSSIBLE:
        return not restrictions
    name, count = _next_axis(restrictions)
    return any(can_be_met(given(restrictions, name, position)) for position in range(count))


@lru_cache(_REMEMBERED)
def valid_positions(restrictions: Restrictions, name: str, count: int) -> tuple[int, ...]:
    """Of the values of a decision that are part of some valid combination."""
    return tuple(each for each in range(count) if can_be_met(given(restrictions, name, each)))


@lru_cache(1)  # `dse space` asks twice.
def valid_share(restrictions: Restrictions) -> Fraction | None:
    """Of all combinations. None if the restrictions are too entangled to count in a few seconds."""
    shares = {frozenset[Restriction](): Fraction(1), _IMPOSSIBLE: Fraction(0)}

    def share(left: Restrictions) -> Fraction:
        if left not in shares:
            if len(shares) > _REMEMBERED:
                raise OverflowError
            name, count = _next_axis(left)
            ways = Counter(given(left, name, position) for position in range(count))
            shares[left] = sum((n * share(rest) for rest, n in ways.items()), Fraction()) / count
        return shares[left]

    try:
        return share(restrictions)
    except OverflowError:
        return None


def _next_axis(restrictions: Restrictions) -> tuple[str, int]:
    # The smallest table is the soonest to be met or to fail.
    smallest = min(restrictions, key=lambda each: (len(each.names), each.names))
    return smallest.names[0], smallest.shape[0]


@lru_cache(_REMEMBERED)
def _slices(restriction: Restriction, name: str) -> list[Restrictions]:
    others = tuple(each for each in restriction.names if each != name)
    slices: list[Restrictions] = []
    for table in np.moveaxis(restriction.table, restriction.names.index(name), 0):
        left = frozenset(() if table.all() else [Restriction.of(others, table)])
        slices.append(left if table.any() else _IMPOSSIBLE)
    return slices

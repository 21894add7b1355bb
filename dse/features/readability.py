"""How hard a feature is to read and to act on."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dse.core.structure import Structure
from dse.features.evaluation import DECISION_KINDS
from dse.features.keys import Key, moments_of
from dse.features.presence import Presence


def reading_cost(keys: Sequence[Key], structure: Structure) -> NDArray[np.float64]:
    """0 for a decision, or a plain order of ops that always run; 1 is as bad as a further rule.

    An order of ops that only some alternatives have costs much, since it stands in for the choice.
    What nobody could code is infinite: half of a group, a wait whose place depends on others, or
    the order of two events that a program may not even have.
    """
    presence = Presence(structure)
    least = 0.25 if structure.decisions else 0.0

    def of(key: Key) -> float:
        if key[0] in DECISION_KINDS:
            return 0.0
        if key[0] == "shares" and key[2] == "half":
            return math.inf
        if key[0] not in ("before", "next"):
            return least + 0.25 * (key[0] in ("waits", "shares", "spread", "syncs"))
        if all(moment.kind == "record" for moment in moments_of(key)):
            return math.inf
        total: float = least + 0.05 * (key[0] == "next")
        for moment in moments_of(key):
            if moment.rank == "middle" or moment.kind == "stream_wait":
                return math.inf
            total += 0.05 * (moment.kind != "run") + 3.0 * (not presence.certain(moment))
        return total

    return np.array([of(key) for key in keys])

"""How hard a feature is to read and to act on."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dse.core.structure import Structure
from dse.features.evaluation import DECISION_KINDS
from dse.features.keys import Key, moments_of
from dse.features.presence import Presence


def reading_cost(keys: Sequence[Key], structure: Structure) -> NDArray[np.float64]:
    """0 for a decision, or a plain order of ops that always run; 1 is as bad as a further rule.

    An order of ops that only some alternatives have is worst, since it stands in for the choice.
    """
    presence = Presence(structure)
    least = 0.25 if structure.decisions else 0.0

    def of(key: Key) -> float:
        if key[0] in DECISION_KINDS:
            return 0.0
        if key[0] != "before":
            return least if key[0] == "same_stream" else least + 0.25
        total = least
        for moment in moments_of(key):
            total += 0.05 * (moment.kind != "run") + (moment.rank == "middle")
            if not presence.certain(moment):
                total += 0.25 if moment.kind == "stream_wait" else 3.0
        return total

    return np.array([of(key) for key in keys])

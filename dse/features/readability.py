"""Which features a person could act on, and which of those are hard to read."""

from collections.abc import Sequence

import numpy as np

from dse.core.structure import Structure
from dse.features.keys import Key, moments_of
from dse.features.presence import Presence
from dse.rules.arrays import Bools


def codable(keys: Sequence[Key]) -> Bools:
    """False for the place of a stream's wait, and for the order of two events."""

    def can_code(key: Key) -> bool:
        kinds = [moment.kind for moment in moments_of(key)] if key[0] == "before" else []
        return "stream_wait" not in kinds and kinds != ["record", "record"]

    return np.array([can_code(key) for key in keys], bool)


def awkward(keys: Sequence[Key], structure: Structure) -> Bools:
    """True for the place of an event, and for an order of ops that only some alternatives have.

    Such an order mostly stands in for the choice, which is the plainer thing to ask.
    """
    presence = Presence(structure)

    def is_awkward(key: Key) -> bool:
        moments = moments_of(key) if key[0] in ("before", "next") else ()
        return any(each.kind == "record" or not presence.certain(each) for each in moments)

    return np.array([is_awkward(key) for key in keys], bool)

"""The moves of the tree search: changes to a schedule's keys of the kind that people make."""

import random
from collections import defaultdict

import numpy as np

from dse.space.encoding import Encoding, Keys, pick


class Moves:
    def __init__(self, encoding: Encoding) -> None:
        self._index, self._size = encoding.index, encoding.size
        structure, self._streams = encoding.space.structure, encoding.space.streams
        families = defaultdict(list)
        for op in {op.name: op for op in structure.ops}.values():
            families[op.group or (op.transfer and (op.kind, op.transfer)) or op.name].append(
                op.name
            )
        self._families = list(families.values())
        self._decisions = [decision for decision in structure.decisions if decision.values[1:]]
        self._before: dict[str, list[int]] = defaultdict(list)
        self._after: dict[str, list[int]] = defaultdict(list)
        for edge in structure.edges:
            self._before[edge.after].append(self._index["priority"][edge.before])
            self._after[edge.before].append(self._index["priority"][edge.after])
        several, kernels = len(structure.op_names) > 1, len(self._index["stream"])
        self._odds = {
            self._decide: len(self._decisions) ** 0.5,
            self._reorder: 2 * several,
            self._deal: kernels > 1 and self._streams > 1,
            self._sync: 1 if several else 1e-9,
        }

    def orderly(self, rng: random.Random) -> Keys:
        """Random keys that treat like ops alike, as people do and random walks never do."""
        keys = np.zeros(self._size)
        keys[self._places("decide")] = [rng.random() for _ in self._index["decide"]]
        for members in self._families:
            self._spread(keys, members, rng)
            if members[0] in self._index["stream"]:
                self._deal(keys, members, rng)
        for role in ("record", "wait"):
            keys[self._places(role)] = rng.choice((0.0, 1.0, rng.random()))
        return keys

    def moved(self, keys: Keys, rng: random.Random) -> Keys:
        """After one change or a few, each to a decision, to one op or to all that are like it."""
        keys = keys.copy()
        while True:
            members = rng.choice(self._families)
            if len(members) > 1 and rng.random() < 0.4:
                members = rng.sample(members, rng.choice((1, 1, rng.randint(1, len(members)))))
            rng.choices(list(self._odds), list(self._odds.values()))[0](keys, members, rng)
            if rng.random() > 0.3:
                return keys

    def _places(self, role: str, names: list[str] | None = None) -> list[int]:
        index = self._index[role]
        return [index[name] for name in names or index if name in index]

    def _decide(self, keys: Keys, members: list[str], rng: random.Random) -> None:
        decision = rng.choice(self._decisions)
        place, count = self._index["decide"][decision.name], len(decision.values)
        nearby = decision.ordered and rng.random() < 0.3
        step = rng.choice((-1, 1)) if nearby else rng.randrange(1, count)
        keys[place] = ((pick(keys[place], count) + step) % count + rng.uniform(0.4, 0.6)) / count

    def _reorder(self, keys: Keys, members: list[str], rng: random.Random) -> None:
        places, way = self._places("priority", members), rng.random()
        # The last two put each a set distance behind what it needs, or ahead of what needs it.
        gap = rng.choice((1e-6, 0.03, 0.1))
        if way < 0.4:
            self._spread(keys, members, rng)
        elif way < 0.7:
            keys[places] += rng.gauss(0, rng.choice((0.03, 0.2)))
        elif way < 0.85:
            keys[places] = [max(keys[self._before[name]], default=0) + gap for name in members]
        else:
            keys[places] = [min(keys[self._after[name]], default=1) - gap for name in members]

    def _spread(self, keys: Keys, members: list[str], rng: random.Random) -> None:
        width = rng.choice((0.01, rng.random())) if len(members) > 1 else 0
        start = rng.uniform(-0.1, 1.1 - width)
        for rank, place in enumerate(self._places("priority", members)):
            keys[place] = start + width * rank / len(members)

    def _deal(self, keys: Keys, members: list[str], rng: random.Random) -> None:
        count = self._streams
        used = rng.sample(range(count), rng.choice((1, rng.randint(1, count))))
        places = self._places("stream", members) or [rng.choice(self._places("stream"))]
        for rank, place in enumerate(places):
            keys[place] = (used[rank % len(used)] + 0.5) / count

    def _sync(self, keys: Keys, members: list[str], rng: random.Random) -> None:
        role = rng.choice(("record", "wait")) if self._index["wait"] else "record"
        places = self._places(role, members if rng.random() < 0.7 else None)
        keys[places or rng.sample(self._places(role), 1)] = rng.choice((0.0, 1.0, rng.random()))

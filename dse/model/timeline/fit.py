"""Fit the timeline to measured times: many platforms at once, since few trials fit many.

Each member of the ensemble is pulled towards its own draw from the prior, so the members disagree
wherever the trials say nothing. Times are maxima over paths, so least squares has many local
minima; members that are stuck in a bad one restart from a better member.
"""

import numpy as np

from dse.model.timeline.engine import simulate
from dse.model.timeline.prior import Prior
from dse.model.timeline.tasks import Batch, Floats

_PROBE = 0.1  # Wide, so that a path that is nearly critical has a slope too.
_WORK = 3e6  # The most that one step of a fit should cost, in simulated ops.
_DAMPINGS = np.array([0.1, 1.0, 10.0])  # Each step tries these multiples of a member's damping.
_NEXT_DAMPING = np.array([0.2, 0.7, 4, 30])  # Its factor after each of those wins, or none does.
_TEMPERATURE = 6.0  # Losses differ by luck too, so they count for less than their face value.
_PULL = 0.7  # Anchors are drawn this much narrower than the prior.


class Ensemble:
    def __init__(self, prior: Prior, rng: np.random.Generator) -> None:
        self.prior = prior
        # One step costs members * unknowns * ops * trials. Large programs get less of both ends.
        cost = prior.size * len(prior.structure.op_names)
        size = 16 if cost < 1000 else 8 if cost < 4000 else 4
        self.capacity = int(np.clip(_WORK / (size * cost), 40, 250))  # Trials worth fitting to.
        self._rng = rng
        self._anchors = self._draw(size)
        self.unknowns = self._anchors.copy()
        self.losses = np.zeros(size)
        self._damping = np.full(size, 3.0)

    @property
    def weights(self) -> Floats:
        weights: Floats = np.exp((self.losses.min() - self.losses) / _TEMPERATURE)
        weights /= weights.sum()
        return weights

    @property
    def best(self) -> Floats:
        best: Floats = self.unknowns[self.losses.argmin()]
        return best

    def log_times(self, batch: Batch, unknowns: Floats | None = None) -> Floats:
        """In an arbitrary unit. The last axis of `unknowns` becomes one of schedules."""
        unknowns = self.unknowns if unknowns is None else unknowns
        flat = unknowns.reshape(-1, self.prior.size)
        batch, used = batch.compact()
        times = np.log(simulate(batch, self.prior.values(flat, used)))
        return times.reshape(*unknowns.shape[:-1], -1)

    def slopes(self, batch: Batch, unknowns: Floats) -> tuple[Floats, Floats]:
        """Log times, and their slopes with an axis of unknowns before that of schedules."""
        size = self.prior.size
        probes = _PROBE * self._rng.choice([-1.0, 1.0], size)
        moves = np.vstack([np.zeros(size), np.diag(probes)])
        times = self.log_times(batch, unknowns[..., None, :] + moves)
        return times[..., 0, :], (times[..., 1:, :] - times[..., :1, :]) / probes[:, None]

    def improve(self, batch: Batch, targets: Floats, whitener: Floats, steps: int) -> None:
        """Levenberg-Marquardt steps. Errors times `whitener` are taken as standard normal."""
        members = np.arange(len(self.unknowns))
        for _ in range(steps):
            times, slopes = self.slopes(batch, self.unknowns)
            slopes = _centred(slopes) @ whitener
            errors = _centred(targets - times) @ whitener
            gradient = (slopes @ errors[..., None])[..., 0] + self._anchors - self.unknowns
            curvature = slopes @ slopes.transpose(0, 2, 1)
            dampings = self._damping[:, None] * _DAMPINGS
            systems = curvature[:, None] + (1 + dampings[..., None, None]) * np.eye(self.prior.size)
            moves = np.linalg.solve(systems, gradient[:, None, :, None])[..., 0]
            tried = self.unknowns[:, None] + np.clip(moves, -1.5, 1.5)
            misfits = _centred(targets - self.log_times(batch, tried)) @ whitener
            tried = np.concatenate([tried, self.unknowns[:, None]], axis=1)
            misfit = (np.concatenate([misfits, errors[:, None]], axis=1) ** 2).sum(axis=2)
            losses = misfit + ((tried - self._anchors[:, None]) ** 2).sum(axis=2)
            winners = losses.argmin(axis=1)
            self.unknowns = tried[members, winners]
            self.losses = losses[members, winners]
            self._damping = np.clip(self._damping * _NEXT_DAMPING[winners], 0.1, 1e4)

    def renew(self) -> None:
        """Restart the worst members: most beside good members, and the rest from the prior."""
        count = len(self.unknowns) // 3
        ranking = np.argsort(self.losses)
        worst, others = ranking[-count:], ranking[:-count]
        parents = self._rng.choice(others[: max(1, len(others) // 2)], count)
        kept = np.where(self._rng.random((count, 1)) < 0.7, 0.8, 0.0)
        anchors = kept * self._anchors[parents] + np.sqrt(1 - kept**2) * self._draw(count)
        self.unknowns[worst] = anchors + (kept > 0) * (self.unknowns - self._anchors)[parents]
        self._anchors[worst] = anchors
        self._damping[worst] = 10.0

    def start_beside(self, other: "Ensemble") -> None:
        """Move half of the members near the best of another fit of the same program."""
        count = len(self.unknowns) // 2
        parents = other.unknowns[np.argsort(other.losses)[:count]]
        self._anchors[:count] = 0.8 * parents + 0.6 * self._draw(count)
        self.unknowns[:count] = parents

    def _draw(self, count: int) -> Floats:
        return _PULL * self._rng.standard_normal((count, self.prior.size))


def _centred(values: Floats) -> Floats:
    centred: Floats = values - values.mean(axis=-1, keepdims=True)
    return centred

"""Part times into performance classes, with no threshold to set."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score

from dse.rules.arrays import Floats, Indices

_NAMES = {
    1: ("ALL",),
    2: ("FAST", "SLOW"),
    3: ("FAST", "MEDIUM", "SLOW"),
    4: ("FAST", "MEDIUM-FAST", "MEDIUM-SLOW", "SLOW"),
    5: ("FAST", "MEDIUM-FAST", "MEDIUM", "MEDIUM-SLOW", "SLOW"),
}
_POINTS = 512  # More times than this are stood in for by their quantiles.


def class_bounds(seconds: Floats) -> Floats:
    """The times that part the classes, ascending.

    Log times are clustered by k-means, and the count with the best silhouette wins. A
    continuum comes out as a fast and a slow half.
    """
    logs = np.sort(np.log(seconds))
    # A few disturbed timings must not become a class and flatten the rest into one.
    tail = (len(logs) + 40) // 50
    if tail and logs[tail] < logs[-1 - tail]:
        logs = logs.clip(logs[tail], logs[-1 - tail])
    logs = logs[np.linspace(0, len(logs) - 1, min(len(logs), _POINTS)).round().astype(int)]
    most = min(len(_NAMES), len(np.unique(logs)), max(2, len(logs) // 4), len(logs) - 1)
    if most < 2:
        return np.empty(0)
    points = (logs[:, None] - logs.mean()) / logs.std()
    fits = [KMeans(count, n_init=5, random_state=0).fit(points) for count in range(2, most + 1)]
    best = max(fits, key=lambda fit: silhouette_score(points, fit.labels_))
    means = np.sort([logs[best.labels_ == cluster].mean() for cluster in set(best.labels_)])
    bounds: Floats = np.exp((means[1:] + means[:-1]) / 2)
    return bounds


def told_apart(bounds: Floats, stated: Floats, seconds: Floats) -> Floats:
    """The bounds with rules on both sides, so that the first rule is fast and the last is slow.

    An outer class that no rule reaches is mostly disturbed timings, and joins its neighbour. If
    that leaves one class, it is parted at the widest gap between the times that the rules state.
    """
    stated = np.unique(stated)
    kept: Floats = bounds[(bounds > stated[0]) & (bounds <= stated[-1])]
    if len(kept):
        return kept
    if len(stated) < 2:
        return bounds
    widest = int(np.argmax(stated[1:] / stated[:-1]))
    middle = np.sqrt(stated[widest : widest + 1] * stated[widest + 1])
    return middle if seconds.min() < middle[0] <= seconds.max() else bounds


def label(seconds: Floats, bounds: Floats) -> Indices:
    """The class of each time, where 0 is the fastest. A time on a bound is in the slower class."""
    return np.searchsorted(bounds, seconds, side="right")


def class_names(count: int) -> tuple[str, ...]:
    return _NAMES.get(count) or ("FAST", *(f"MEDIUM-{n}" for n in range(1, count - 1)), "SLOW")

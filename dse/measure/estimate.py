"""A schedule's time from its samples, and when there are enough of them."""

from collections.abc import Sequence

from dse.core.statistic import estimate as estimate

SAMPLE_SECONDS = 1e-3  # Shorter schedules are repeated until a sample lasts this long.
TARGET_SECONDS = 0.1
SHORT_SECONDS = 5e-3  # Up to this, there is time to sample the reference within every trial.
TIGHT = 0.004  # Standard error, as a share of the estimate.
MIN_SAMPLES, SETTLED_SAMPLES, MAX_SAMPLES = 3, 20, 200


def batch_size(iteration_seconds: float) -> int:
    return max(1, min(1000, round(SAMPLE_SECONDS / max(iteration_seconds, 1e-9))))


def enough(samples: Sequence[float], spent: float) -> bool:
    """Whether to stop sampling, after `spent` seconds of it."""
    if len(samples) >= MAX_SAMPLES or (len(samples) >= MIN_SAMPLES and spent >= TARGET_SECONDS):
        return True
    if len(samples) < SETTLED_SAMPLES or len(samples) % 5:
        return False
    value, error = estimate(samples)
    return error <= TIGHT * value

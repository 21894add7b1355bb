"""How long a sample lasts, and when there are enough of them."""

from collections.abc import Sequence

from dse.core.statistic import estimate

SAMPLE_SECONDS = 1e-3  # Shorter schedules are repeated until a sample lasts this long.
TARGET_SECONDS = 0.1
SHORT_SECONDS = 5e-3  # Up to this, there is time to sample the reference within every trial.
TIGHT = 0.004  # Standard error, as a share of the estimate.
MIN_SAMPLES, SETTLED_SAMPLES, MAX_SAMPLES = 3, 20, 200
_MOST_STRETCH = 8  # How many times as long as the fastest rival's another's sample may be.
# A solver's steps in one sample: enough to overlap, and too few to converge or blow up.
_FEWEST_STEPS, MOST_STEPS = 4, 16


def batch_size(iteration_seconds: float) -> int:
    return max(1, min(1000, round(SAMPLE_SECONDS / max(iteration_seconds, 1e-9))))


def fair_iterations(seconds: Sequence[float], most_steps: int | None) -> list[int]:
    """For rivals with these times, the iterations in a sample. `most_steps` is a solver's limit.

    All get the same number, so that none slips between interruptions that the others meet. Only
    a rival that is many times slower gets fewer.
    """
    fastest = max(min(seconds), 1e-9)
    count = batch_size(fastest)
    if most_steps is not None:
        several = min(_FEWEST_STEPS, int(TARGET_SECONDS / fastest))
        count = min(max(count, several), most_steps)
    longest = _MOST_STRETCH * count * fastest
    return [max(1, min(count, int(longest / max(each, 1e-9)))) for each in seconds]


def enough(samples: Sequence[float], spent: float) -> bool:
    """Whether to stop sampling, after `spent` seconds of it."""
    if len(samples) >= MAX_SAMPLES or (len(samples) >= MIN_SAMPLES and spent >= TARGET_SECONDS):
        return True
    if len(samples) < SETTLED_SAMPLES or len(samples) % 5:
        return False
    value, error = estimate(samples)
    return error <= TIGHT * value

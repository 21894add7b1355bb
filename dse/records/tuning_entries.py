"""One configuration and its outcome, as Kernel Tuner's cache and the T4 format hold them."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any

from dse.core.schedule import Schedule, Step, Value
from dse.core.trial import Status, Trial
from dse.errors import InputError
from dse.inputs.files import excerpt

Json = Mapping[str, Any]
OP = "kernel"  # T4 does not name the kernel, so all tunings call it alike, and can be compared.

_UNITS = {
    r"s|sec(ond)?s?": 1.0,
    r"ms|(m|mill?i)sec(ond)?s?": 1e-3,
    r"[uμ]s|([uμ]|micro)sec(ond)?s?": 1e-6,
    r"ns|(n|nano)sec(ond)?s?": 1e-9,
}
_TIME = re.compile(r"((kernel|execution|run)[ _]?)?time|duration")
_FAILED_TIME = 1e20  # Old releases of Kernel Tuner give a failure this time, or more.
_FAILURES = ("ErrorConfig", "InvalidConfig", "CompilationFailedConfig", "RuntimeFailedConfig")
_STATUSES: dict[str, Status] = {"correctness": "wrong", "timeout": "timeout"}
_STATUSES |= dict.fromkeys(("compile", "runtime", "constraints"), "failed")


def cache_entry(entry: Json, cache: Json) -> Trial:
    names = cache.get("tune_params_keys") or cache["tune_params"]
    schedule = _schedule({name: entry[name] for name in names})
    # A failure is a word in place of the objective or, in later releases, under a key of its own.
    words = (each for each in entry.values() if each in _FAILURES)
    if failure := entry.get("__error__") or next(words, None):
        return Trial(schedule, "failed", message=f"recorded as {failure}")
    times = [value for key, value in entry.items() if _folded(key) == "time"]
    if not times:
        raise _no_time(key for key in entry if key not in names)
    return _outcome(schedule, times[0], 1e-3, entry.get("times"))


def t4_entry(result: Json, document: Json) -> Trial:
    schedule = _schedule(result["configuration"])
    invalidity = _folded(result.get("invalidity", "correct"))
    if invalidity == "correct" and _value(result.get("correctness")) == 0:
        invalidity = "correctness"
    if status := _STATUSES.get(invalidity):
        return Trial(schedule, status, message=f"recorded as invalid: {invalidity}")
    if invalidity != "correct":
        known = ", ".join(["correct", *_STATUSES])
        raise InputError(f"its invalidity is {excerpt(invalidity)}, but T4 has only {known}.")

    measurement = _time_among(result)
    samples = (result.get("times") or {}).get("runtimes")
    if not measurement and not samples:
        raise _no_time(each["name"] for each in result.get("measurements") or ())
    unit = measurement.get("unit") or (document.get("metadata") or {}).get("timeunit")
    scale = _in_seconds(unit or "")
    if scale is None:
        cause = f"{excerpt(unit)} is not a unit of time" if unit else "its time has no unit"
        raise InputError(
            f'{cause}. Name one, as in "metadata": {{"timeunit": "milliseconds"}}, '
            "and leave the measurement's own unit empty."
        )
    return _outcome(schedule, measurement.get("value", samples), scale, samples)


def _time_among(result: Json) -> Json:
    """The measurement that is the kernel's time: by its name, or by an objective's unit."""
    named = result.get("objectives") or ()
    objectives = [_folded(name) for name in ([named] if isinstance(named, str) else named)]
    times = [
        each
        for each in result.get("measurements") or ()
        if _TIME.fullmatch(_folded(each["name"]))
        or (_folded(each["name"]) in objectives and _in_seconds(each.get("unit") or ""))
    ]
    return min(times, key=lambda each: _folded(each["name"]) not in objectives, default={})


def _schedule(configuration: Json) -> Schedule:
    values = {name: _value(value) for name, value in configuration.items()}
    return Schedule.of([Step.run(OP, 0)], parameters=values)


def _outcome(schedule: Schedule, time: Any, scale: float, samples: Any) -> Trial:
    if isinstance(time, list):
        time = fmean(map(float, time)) if time else None
    try:
        amount = float(time)
    except (TypeError, ValueError):
        amount = math.nan
    if not 0 < amount < _FAILED_TIME:
        if isinstance(time, str) and re.fullmatch(r"\s*[\d.]+,\d+\s*|[\d.]+ ?[a-zµ]+", time):
            raise InputError(f"its time is {excerpt(time)}, but it must be a plain number.")
        return Trial(schedule, "failed", message=f"recorded as {time or 'having no time'}")
    seconds = amount * scale
    return Trial(schedule, seconds=seconds, error=seconds * _relative_error(samples))


def _relative_error(samples: Any) -> float:
    """The standard error of the samples' mean, as a share of it, so that no unit is needed."""
    samples = list(map(float, samples)) if isinstance(samples, list) else []
    if len(samples) < 2 or not 0 < fmean(samples) < math.inf:
        return 0.0
    count, mean = len(samples), fmean(samples)
    return math.dist(samples, [mean] * count) / math.sqrt(count * (count - 1)) / mean


def _value(value: Any) -> Value:
    """16, 16.0 and "16" are one value. What is neither a number nor a string becomes its JSON."""
    if re.fullmatch(r"(0|-?[1-9][0-9]{0,17})(\.0)?", text := str(value)):
        return int(text.removesuffix(".0"))
    plain = isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value))
    return value if plain else json.dumps(value, sort_keys=True)


def _folded(name: object) -> str:
    return str(name).strip().casefold()


def _in_seconds(unit: str) -> float | None:
    folded = _folded(unit)
    return next((scale for name, scale in _UNITS.items() if re.fullmatch(name, folded)), None)


def _no_time(names: Iterable[str]) -> InputError:
    held = ", ".join(map(excerpt, list(names)[:6])) or "no measurement"
    return InputError(f"it holds {held} but no time, and dse ranks by time alone.")

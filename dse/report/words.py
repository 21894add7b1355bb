"""Numbers and lists as a reader wants them."""

import math
from collections.abc import Iterable, Mapping, Sequence

from dse.core.structure import Structure

_TIME_UNITS = (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9))
_PREFIXES = (("P", 1e15), ("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3), ("", 1.0))


def time_unit(seconds: float) -> tuple[str, float]:
    """The unit that suits a time, and its size in seconds."""
    return next((unit for unit in _TIME_UNITS if seconds >= 0.9995 * unit[1]), _TIME_UNITS[-1])


def duration(seconds: float) -> str:
    name, size = time_unit(abs(seconds))
    return f"{_digits(seconds / size)} {name}"


def rate(value: float, unit: str) -> str:
    prefix, size = next((pair for pair in _PREFIXES if value >= pair[1]), _PREFIXES[-1])
    return f"{_digits(value / size)} {prefix}{unit}"


def percent(share: float) -> str:
    return f"{share:,.0%}" if abs(share) >= 0.0995 else f"{share:.1%}"


def factor(ratio: float) -> str:
    return f"{ratio:.2f}x" if ratio < 10 else f"{_digits(ratio)}x"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listing(words: Sequence[str], limit: int = 8) -> str:
    shown = [*words[:limit], f"{len(words) - limit:,} more"] if len(words) > limit + 1 else words
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


def settings(values: Mapping[str, object], link: str) -> str:
    return ", ".join(f"{name}{link}{value}" for name, value in values.items() if value is not None)


def cut_kernels(structure: Structure) -> dict[str, str]:
    """By the name of each choice over a cut, its kernel."""
    return {each.name: each.cuts for each in structure.decisions if each.cuts}


def decisions(structure: Structure, made: Mapping[str, object]) -> str:
    cuts = cut_kernels(structure)
    return ", ".join(
        f"{cuts[name]} launched {value}" if name in cuts else f"{name} = {value}"
        for name, value in made.items()
    )


def trials(indices: Iterable[int]) -> str:
    numbers = [str(index) for index in indices]
    noun = "trials" if len(numbers) > 1 else "trial"
    return f"{noun} {listing(numbers, 5)}"


def printable(text: str) -> str:
    """With control characters spelt out, so that a name cannot steer a terminal or end a line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def _digits(value: float) -> str:
    """Three significant ones."""
    if not value:
        return "0"
    places = 2 - math.floor(math.log10(abs(float(f"{value:.3g}"))))
    return f"{value:,.{min(max(places, 0), 3)}f}"

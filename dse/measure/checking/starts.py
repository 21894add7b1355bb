"""Other values for a program's inputs. Those that index or steer must stay valid."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dse.execute.memory import Values
from dse.measure.checking.regions import Box, box_of, joined, mask_of, without
from dse.program.buffers import Buffer, fields_of, whole
from dse.program.statements import Statement

_SHRINK = 63 / 64  # Far outside the tolerance of single precision, yet near the user's values.
_SMALL = 256  # Up to here, adding a quarter is outside that tolerance too.


class Start(NamedTuple):
    """What memory holds before a run. By default the user's inputs, and the first poison."""

    inputs: Mapping[Buffer, Values] = {}
    zeroed: bool = False


def varied(values: Values) -> Values:
    """The same integers, and other reals. It is `values` itself if it has no reals.

    Small whole numbers gain a quarter, so that they truncate and round as before. Other reals
    shrink within their range, and keep their signs, their order, their zeros and any symmetry.
    """
    if not any(field.dtype.kind in "fc" for _, field in fields_of(values)):
        return values
    return _by_field(values, _varied)


def displaced(values: Values) -> Values:
    """Another value in every cell: half of it, or 1 for 0. Whole numbers stay whole."""
    return _by_field(values, _displaced)


def roughened(values: Values, rank: int) -> Values:
    """Reals that differ from their neighbours, each part of the way to its `varied` value."""
    # Squares modulo a prime make no straight line, and few bits keep whole sums exact.
    cells = np.arange(values.size).reshape(values.shape) % 251
    shares = (1 + (cells * cells + 97 * rank) % 251) / 256
    size = np.abs(values).max(where=np.isfinite(values), initial=0) or 1
    goal = np.where(values == 0, min(size, 1) / 4, varied(values))
    with np.errstate(all="ignore"):
        between = values + (goal - values) * shares
    rough = np.array(values)
    np.copyto(rough, between, where=np.isfinite(values))
    return rough


def written_unread(statements: Sequence[Statement]) -> dict[Buffer, Values]:
    """The cells of each input that an op is said to overwrite before any op reads them."""
    read: dict[Buffer, list[Box]] = {}
    found: dict[Buffer, list[Box]] = {}
    for statement in statements:
        for part in statement.reads:
            if (root := whole(part)).initial is not None:
                read[root] = joined(read.get(root, []), box_of(part))
        for part in statement.writes if statement.fills else ():
            if (root := whole(part)).initial is not None:
                found.setdefault(root, []).extend(without([box_of(part)], read.get(root, ())))
    return {root: mask_of(root.shape, boxes) for root, boxes in found.items() if boxes}


def _by_field(values: Values, change: Callable[[Values], Values]) -> Values:
    changed = np.array(values)
    with np.errstate(all="ignore"):
        for _, field in fields_of(changed):
            field[...] = change(field)
    return changed


def _varied(values: Values) -> Values:
    if values.dtype.kind not in "fc":
        return values
    if not values.any():
        return values + 0.25
    if values.dtype.kind == "c":
        return values * _SHRINK
    sizes = np.abs(values)
    counted = np.isfinite(sizes) & (sizes > 0)
    least, most = sizes.min(where=counted, initial=np.inf), sizes.max(where=counted, initial=0)
    are_whole = np.all(sizes == np.rint(sizes), where=counted)
    if are_whole and most <= _SMALL:
        sizes = sizes + 0.25
    else:
        floor = least if least < most else 0
        sizes = floor + (sizes - floor) * _SHRINK
        sizes = np.rint(sizes) if are_whole else sizes
    return np.where(counted, np.copysign(sizes, values), values)


def _displaced(values: Values) -> Values:
    if values.dtype.kind == "b":
        return ~values
    if values.dtype.kind in "iu":
        half = np.where(values == -1, 0, values // 2)
    else:
        is_whole = values.real == np.rint(values.real)
        half = np.where(is_whole, np.trunc(values.real / 2), values / 2)
    return np.where((values == 0) | ~np.isfinite(values), 1, half)

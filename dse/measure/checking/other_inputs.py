"""Other values for a program's inputs. Those that index or steer must stay valid."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from dse.execute.memory import Values
from dse.measure.checking.cells import Cells, cells_of, differing_bytes
from dse.measure.checking.serial import Serial
from dse.measure.ranks import Ranks
from dse.program.buffers import Buffer, fields_of, whole
from dse.program.statements import written_by

Inputs = dict[Buffer, Values]
_SHRINK = 63 / 64  # Far outside the tolerance of single precision, yet near the user's values.
_SMALL = 256  # Up to here, adding a quarter is outside that tolerance too.


def uneven_inputs(ranks: Ranks) -> Inputs:
    """For the real inputs that would hide a fault.

    Zeros hide whatever is added or multiplied. Where a field is flat, an old value passes for a
    new one, and one row for another.
    """
    plan, inputs = ranks.plan, dict(ranks.memory.first_values())
    common = {each.buffer for each in plan.draft.buffers if not each.when}
    of_alternatives = (each.buffer for each in plan.draft.buffers if each.when)
    # An input of one alternative, or a staged copy, may have been worked out from another.
    if any(each.initial is not None for each in of_alternatives) or not inputs.keys() <= common:
        return {}
    choices = [each for each in plan.structure.decisions if each.kind == "choice"]
    # The user's rivals may rely on what the inputs are like, but dse's own cuts must not.
    may_roughen = any(each.cuts for each in choices) or all(each.of_syncs for each in choices)
    written = written_by(plan.statements)
    swept = {whole(part) for each in plan.statements if each.piece_of for part in each.reads}
    found = {}
    for buffer, values in inputs.items():
        if values.dtype.kind not in "fc":
            continue
        cells = values.ravel(order="K")
        alike = cells[1:] == cells[:-1]
        if buffer in written:  # An in-place stencil also leaves a straight slope as it is.
            is_flat = alike.any() or buffer in swept
        else:  # It may be a mask, unless it holds one value.
            is_flat = buffer in swept and alike.all()
        if is_flat and may_roughen:
            found[buffer] = roughened(values, ranks.comm.Get_rank())
        elif not values.any():
            found[buffer] = varied(values)
    return found


def displaced_inputs(serial: Serial, uneven: Inputs) -> Inputs:
    """For the cells that may hold their answer already. Call it just after a run."""
    read: dict[Buffer, Cells] = defaultdict(Cells)
    overwritten: dict[Buffer, Cells] = defaultdict(Cells)  # Before any op reads them.
    inputs = dict(serial.memory.first_values())
    for statement in serial.statements:
        for part in statement.reads:
            if whole(part) in inputs:
                read[whole(part)] |= cells_of(part)
        for part in statement.writes:
            if whole(part) in inputs and statement.fills:
                overwritten[whole(part)] |= cells_of(part) - read[whole(part)]
    by_rivals = written_by(each for each in serial.statements if each.has_rivals)
    found = {}
    for buffer, given in inputs.items():
        if buffer in by_rivals and not differing_bytes(serial.memory.download(buffer), given).any():
            found[buffer] = displaced(given)
        elif overwritten[buffer]:
            mask = overwritten[buffer].mask(buffer.shape)
            found[buffer] = np.where(mask, displaced(given), uneven.get(buffer, given))
    return found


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

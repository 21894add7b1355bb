"""Whether a block of lines is plain enough for SciPy's parser to read it rightly.

That parser stops at the first byte that it does not expect and ignores the rest of the line, so
it reads 1.5D+02 as 1.5. Every line must therefore match the grammar first, and a regular
expression would take several times as long as the parsing.

Here all the lines of a block are matched at once, with one bit for each byte (the "parallel bit
streams" of Cameron and others). A cursor is a set bit. Shifting moves every cursor one byte on,
adding carries it past a run of digits, and masking drops the cursors of lines that do not match.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Bits = NDArray[np.uint64]

_CLASSES = (b"eE", b" \t", b"-", b"+", b".", b"\n")
_SLICE_BYTES = 1 << 18  # Small enough to stay in the processor's cache for every pass.
_ONE, _TOP = np.uint64(1), np.uint64(63)


def are_plain(block: bytes, columns: Sequence[str]) -> bool:
    """Whether every line is blank or plainly has these columns.

    The block must end with LF. It may be turned down for a run of over 64 digits or blanks.
    """
    digit, exponent, blank, minus, plus, point, end = _classify(block)
    starts = _next(end)
    starts[0] |= _ONE
    cursors = _past(starts, blank)
    empty_lines = cursors & end
    for position, column in enumerate(columns):
        if position:
            cursors = _past(_next(cursors & blank), blank)
        if column in ("integer", "real"):
            cursors = _past_one(cursors, minus)
        if column == "real":
            whole = _past_one(_past(cursors & digit, digit), point)
            cursors = _past(whole | (_next(cursors & point) & digit), digit)
            powers = _past_one(_next(cursors & exponent), minus | plus)
            cursors = (cursors & ~exponent) | _past(powers & digit, digit)
        else:
            cursors = _past(cursors & digit, digit)
    entries = _past(cursors, blank) & end
    return np.array_equal(entries | empty_lines, end)


def _classify(block: bytes) -> Bits:
    """A row of bits for the digits, and one for each of the other classes of byte."""
    whole = np.frombuffer(block, np.uint8)
    bits = np.zeros((1 + len(_CLASSES), -(-len(whole) // 64) * 8), np.uint8)
    # Looking for a byte costs much less than marking where it is.
    present = [
        (row, byte) for row, kind in enumerate(_CLASSES, 1) for byte in kind if byte in block
    ]
    for start in range(0, len(whole), _SLICE_BYTES):
        text = whole[start : start + _SLICE_BYTES]
        rows = bits[:, start // 8 : (start + len(text) + 7) // 8]
        rows[0] = np.packbits(text - np.uint8(ord("0")) < 10, bitorder="little")
        for row, byte in present:
            rows[row] |= np.packbits(text == byte, bitorder="little")
    return bits.view("<u8")


def _next(cursors: Bits) -> Bits:
    moved = cursors << _ONE
    moved[1:] |= cursors[:-1] >> _TOP
    return moved


def _past_one(cursors: Bits, optional: Bits) -> Bits:
    found = cursors & optional
    return _next(found) | (cursors ^ found)


def _past(cursors: Bits, run: Bits) -> Bits:
    """Move the cursors that stand in a run to its end, and leave the others."""
    total = cursors & run
    if not total.max():  # Twice as fast as any().
        return cursors
    total += run
    total[1:] += total[:-1] < run[:-1]
    total |= cursors
    total &= ~run
    return total

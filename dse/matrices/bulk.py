"""SciPy's parser, fed with checked lines under a header written here.

It pulls each block through the checks as it needs it, so its threads parse while the next lines
are read and checked, and they write straight into the final arrays.
"""

from collections.abc import Iterable
from itertools import chain
from typing import Any

from scipy.io import mmread

from dse.errors import InputError
from dse.files import PathLike
from dse.matrices.header import MarketHeader


class OutOfRangeError(InputError):
    """The one fault that the checks of lines leave to the parser."""


class _Feed:
    """A stream of texts. A fault ends it early and is kept, so as not to cross C++ code."""

    def __init__(self, texts: Iterable[bytes]) -> None:
        self._texts = iter(texts)
        self.fault: BaseException | None = None

    def read(self, size: int) -> bytes:
        """A whole text. The parser asks for 1 KiB at a time, but takes whatever it is given."""
        try:
            return next(self._texts, b"")
        except BaseException as fault:
            self.fault = fault
            return b""


def parse_plain(texts: Iterable[bytes], entries: int, header: MarketHeader, path: PathLike) -> Any:
    """The entries as a COO matrix in their order, or for an array, as one dense column."""
    sizes = (*header.shape, entries) if header.format == "coordinate" else (entries, 1)
    top = f"%%MatrixMarket matrix {header.format} {header.field} general\n"
    top += " ".join(map(str, sizes)) + "\n"
    feed = _Feed(chain([top.encode()], texts))
    try:
        parsed = mmread(feed)
    except (ValueError, OverflowError) as error:
        if feed.fault is None:
            raise OutOfRangeError(f"{path} has an index or an integer out of range.") from error
    if feed.fault is not None:
        raise feed.fault
    return parsed

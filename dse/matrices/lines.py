"""Make the lines of a Matrix Market body plain, or say which one is wrong and why."""

import re
from decimal import Decimal
from typing import NamedTuple

from dse.files import PathLike
from dse.inputs.files import excerpt, line_error
from dse.matrices.header import MarketHeader
from dse.matrices.screen import count_plain_entries

_COMMENT = re.compile(rb"%.*")
_RESPELLING = bytes.maketrans(b"dD,\t\f\v\x1a", b"ee.    ")
_LEADING_PLUS = re.compile(rb"\+(?<![^ \n]\+)(?=[\d.])")
_MANTISSA = r"[-+]?(?:\d++\.?\d*+|\.\d++)"
_REAL = re.compile(rf"{_MANTISSA}(?:e[-+]?\d++)?|[-+]?(?:inf|infinity|nan)", re.A)
_WHOLE = re.compile(rf"{_MANTISSA}(?:e[-+]?\d{{1,3}})?", re.A)
# Fortran leaves out the E when the exponent has three digits.
_BARE_EXPONENT = re.compile(r"([-+]?\d*+\.\d++)([-+]\d{3})", re.A)
_THOUSANDS = r"[-+]?[1-9]\d{0,2}MARK\d{3}"
_GROUPED_WHOLE = re.compile(_THOUSANDS.replace("MARK", "[.,]"))
_GROUPED_REAL = re.compile(rf"(?<!\S){_THOUSANDS.replace('MARK', ',')}(?!\S)".encode())
_RANGES = {"integer": range(1 - 2**63, 2**63), "unsigned": range(2**64)}


class Block(NamedTuple):
    """Lines that are safe to parse, with `original` as they stood in the file from `first_line`."""

    text: bytes
    entries: int
    lines: int
    original: bytes
    first_line: int


class LineChecker:
    """Takes the blocks of a body in order."""

    def __init__(self, header: MarketHeader, path: PathLike) -> None:
        self._header, self._path = header, path
        self._next_line = header.line + 1
        self._commas_are_decimal = False
        self._doubtful_comma: tuple[int, str] | None = None

    def check(self, original: bytes) -> Block:
        text = original if original.endswith(b"\n") else original + b"\n"
        counts = count_plain_entries(text, self._header.columns)
        if counts is None:
            text = _COMMENT.sub(b"", text)
            self._note_commas(text)
            text = _LEADING_PLUS.sub(b"", text.translate(_RESPELLING))
            counts = count_plain_entries(text, self._header.columns)
        if counts is None:
            text = self.rewrite(original, self._next_line)
            counts = text.count(b"\n"), len(original.splitlines())
        block = Block(text, *counts, original, self._next_line)
        self._next_line += block.lines
        return block

    def finish(self) -> None:
        if self._doubtful_comma and not self._commas_are_decimal:
            line, value = self._doubtful_comma
            raise line_error(
                self._path,
                line,
                f"{value!r} is ambiguous, since its comma may part thousands or decimals. "
                f"Write {value.replace(',', '')} or {value.replace(',', '.')}.",
            )

    def rewrite(self, original: bytes, first_line: int, room: int | None = None) -> bytes:
        """The slow way, a line at a time. It finds every fault, and entries beyond `room`."""
        entries: list[str] = []
        for number, line in enumerate(original.splitlines(), first_line):
            fields = line.partition(b"%")[0].decode().replace("\x1a", " ").split()
            if not fields:
                continue
            try:
                entries.append(self._rewrite_entry(fields))
                if room is not None and len(entries) > room:
                    raise ValueError(
                        f"there are more entries than the {self._header.entries:,} that the size "
                        "line announces."
                    )
            except ValueError as error:
                raise line_error(self._path, number, str(error)) from None
        return "".join(entries).encode()

    def _note_commas(self, text: bytes) -> None:
        """1,234 is a decimal only in a file where some other comma cannot part thousands."""
        if self._commas_are_decimal or b"," not in text:
            return
        if len(_GROUPED_REAL.findall(text)) < text.count(b","):
            self._commas_are_decimal = True
        elif self._doubtful_comma is None and (first := _GROUPED_REAL.search(text)):
            line = self._next_line + text.count(b"\n", 0, first.start())
            self._doubtful_comma = line, first[0].decode()

    def _rewrite_entry(self, fields: list[str]) -> str:
        header = self._header
        columns = header.columns
        if len(fields) != len(columns):
            raise ValueError(
                f"each entry of this {header.format} {header.field} matrix must have "
                f"{len(columns)} field{'s' * (len(columns) > 1)}, parted by blanks, "
                f"but {excerpt(' '.join(fields))} has {len(fields)}."
            )
        numbers = []
        for position, (field, column) in enumerate(zip(fields, columns, strict=True)):
            if column == "index":
                numbers.append(_index(field, ("row", "column")[position], header.shape[position]))
            else:
                numbers.append(_real(field) if column == "real" else _integer(field, column))
        return " ".join(numbers) + "\n"


def _respell(field: str) -> str:
    return field.lower().replace("d", "e").replace(",", ".").replace("\u2212", "-")


def _real(field: str) -> str:
    text = _respell(field)
    if bare := _BARE_EXPONENT.fullmatch(text):
        text = "e".join(bare.groups())
    if not _REAL.fullmatch(text):
        raise ValueError(f"the value {excerpt(field)} is not a number.")
    return repr(float(text))


def _whole(field: str) -> int | None:
    """Also 3.0 and 3e2, as tools that hold every number as a float write them."""
    if len(field) > 100 or _GROUPED_WHOLE.fullmatch(field):
        return None
    if field.isascii() and field.isdigit():
        return int(field)
    if not _WHOLE.fullmatch(text := _respell(field)):
        return None
    number = Decimal(text)
    return int(number) if number == int(number) else None


def _integer(field: str, column: str) -> str:
    number = _whole(field)
    if number is None:
        raise ValueError(
            f"the value {excerpt(field)} is not a plain whole number, but the banner says integer."
        )
    if number not in _RANGES[column]:
        raise ValueError(f"the value {excerpt(field)} does not fit in a 64-bit {column}.")
    return str(number)


def _index(field: str, what: str, size: int) -> str:
    number = _whole(field)
    if number is None:
        raise ValueError(f"the {what} index {excerpt(field)} is not a plain whole number.")
    if number == 0:
        raise ValueError(
            f"the {what} index is 0, but Matrix Market counts from 1. Is the file zero-based?"
        )
    if not 1 <= number <= size:
        raise ValueError(f"the {what} index {excerpt(field)} is outside the range 1 to {size}.")
    return str(number)

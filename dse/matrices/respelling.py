"""Write the lines of a Matrix Market body as SciPy needs them, or say which one is wrong."""

import re
from decimal import Decimal

from dse.files import PathLike
from dse.inputs.files import excerpt, line_error
from dse.matrices.header import MarketHeader

_MANTISSA = r"[-+]?(?:\d++\.?\d*+|\.\d++)"
_REAL = re.compile(rf"{_MANTISSA}(?:e[-+]?\d++)?|[-+]?(?:inf|infinity|nan)", re.A)
_WHOLE = re.compile(rf"{_MANTISSA}(?:e[-+]?\d{{1,3}})?", re.A)
# Fortran leaves out the E when the exponent has three digits.
_BARE_EXPONENT = re.compile(r"(\.\d++)([-+]\d{3})$", re.A)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_LONGEST_WHOLE = 100
_DOS_END = "\x1a"


class Respeller:
    """Takes the blocks of a body in order."""

    def __init__(self, header: MarketHeader, path: PathLike) -> None:
        self._header, self._path = header, path
        # 1,234 is a decimal only in a file where some other comma cannot part thousands.
        self._commas_are_decimal = False
        self._doubtful: tuple[int, str] | None = None

    def rewrite(self, block: str, first_line: int) -> str:
        """Comments become blank lines."""
        lines = []
        for number, line in enumerate(block.split("\n"), first_line):
            fields = line.partition("%")[0].replace(_DOS_END, " ").split()
            try:
                lines.append(self._entry(fields, number) if fields else "")
            except ValueError as error:
                raise line_error(self._path, number, str(error)) from None
        return "\n".join(lines)

    def finish(self) -> None:
        if self._doubtful and not self._commas_are_decimal:
            line, value = self._doubtful
            cause = (
                f"{value!r} is ambiguous, since its comma may part thousands or decimals. "
                f"Write {value.replace(',', '')} or {value.replace(',', '.')}."
            )
            raise line_error(self._path, line, cause)

    def _entry(self, fields: list[str], line: int) -> str:
        columns = self._header.columns
        if len(fields) != len(columns):
            raise ValueError(
                f"each entry of this matrix must have {len(columns)} fields, parted by blanks, "
                f"but {excerpt(' '.join(fields))} has {len(fields)}."
            )
        return " ".join(
            self._real(field, line) if column == "real" else _whole(field, column)
            for field, column in zip(fields, columns, strict=True)
        )

    def _real(self, field: str, line: int) -> str:
        if "," in field and _THOUSANDS.fullmatch(field):
            self._doubtful = self._doubtful or (line, field)
        elif "," in field:
            self._commas_are_decimal = True
        text = _BARE_EXPONENT.sub(r"\1e\2", _respelt(field))
        if not _REAL.fullmatch(text):
            raise ValueError(f"the value {excerpt(field)} is not a number.")
        return text.removeprefix("+")


def _respelt(field: str) -> str:
    return field.lower().replace("d", "e").replace(",", ".").replace("\u2212", "-")


def _whole(field: str, column: str) -> str:
    """Also 3.0 and 3e2, as tools that hold every number as a float write them."""
    if field.isascii() and field.isdigit():
        return field
    text = _respelt(field)
    if len(text) <= _LONGEST_WHOLE and _WHOLE.fullmatch(text) and not _THOUSANDS.fullmatch(text):
        number = Decimal(text)
        if number == int(number) and (number >= 0 or column == "integer"):
            return str(int(number))
    if column == "index":
        raise ValueError(f"the index {excerpt(field)} is not a plain whole number from 1.")
    raise ValueError(f"the value {excerpt(field)} is not a plain {column}, as the banner says.")

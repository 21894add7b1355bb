"""The words of a file, in the branches of #if that are not taken too."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

_TOKEN = re.compile(
    r"""\\\r?\n|//[^\n]*|/\*.*?(?:\*/|\Z)|("(?:\\.|[^"\\\n])*"|'\\?.'|\w+|::|[!-~]|\n)""",
    re.DOTALL | re.ASCII,
)


class Token(NamedTuple):
    text: str
    start: int  # In bytes, as libclang counts.
    line: int
    directive: int | None  # Where the directive that it is in starts.
    switch: str = ""  # The macro that decides whether it is compiled, as `switches.py` finds.


def tokens_of(content: bytes) -> list[Token]:
    tokens: list[Token] = []
    line, directive = 1, None
    for found in _TOKEN.finditer(content.decode("latin-1")):
        if found[1] == "\n":
            directive = None
        elif found[1]:
            if found[1] == "#" and directive is None:
                directive = found.start()
            tokens.append(Token(found[1], found.start(), line, directive))
        line += found[0].count("\n")
    return tokens


def span(tokens: Sequence[Token], cursor: Any) -> tuple[int, int]:
    """The slice of its file's tokens that a cursor of libclang's covers."""
    start, end, key = cursor.extent.start.offset, cursor.extent.end.offset, attrgetter("start")
    return bisect_left(tokens, start, key=key), bisect_left(tokens, end, key=key)

"""The words of a file, in the branches of #if that are not taken too."""

import re
from typing import NamedTuple

_TOKEN = re.compile(
    r"""\\\r?\n|//[^\n]*|/\*.*?(?:\*/|\Z)|("(?:\\.|[^"\\\n])*"|'\\?.'|\w+|::|[!-~]|\n)""",
    re.DOTALL | re.ASCII,
)


class Token(NamedTuple):
    text: str
    start: int  # In bytes, as libclang counts.
    line: int
    directive: int | None  # Where the directive that it is in starts.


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

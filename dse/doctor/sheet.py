"""Print a diagnosis as it grows, in 80 columns."""

import textwrap
from collections.abc import Callable

_WIDTH, _LABEL = 80, 19


def wrap(first: str, text: str) -> str:
    lines = textwrap.wrap(
        " ".join(text.split()),
        _WIDTH,
        initial_indent=first,
        subsequent_indent=" " * len(first),
        break_on_hyphens=False,
    )
    return "\n".join(lines) + "\n"


def problem_text(text: str) -> str:
    return wrap("  PROBLEM: ", text)


class Sheet:
    def __init__(self, emit: Callable[[str], object]) -> None:
        self.problems: list[str] = []
        self._emit = emit
        self._gap = ""  # Before a heading, unless it is the first.

    def heading(self, text: str) -> None:
        self._emit(self._gap + wrap("", text))
        self._gap = "\n"

    def fact(self, label: str, text: str) -> None:
        self._emit(wrap(f"  {label} ".ljust(_LABEL), text))

    def note(self, text: str) -> None:
        self._emit(wrap("  ", text))

    def problem(self, text: str) -> None:
        self.problems.append(text)
        self._emit(problem_text(text))

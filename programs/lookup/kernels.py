"""The one kernel of `lookup`."""

from typing import Any

from dse.programs.compiled import kernel


@kernel
def copy_rows(source: Any, take: Any, put: Any, target: Any, count: int, width: int) -> None:
    for i in range(count):
        old, new = take[i], put[i]
        for j in range(width):
            target[new, j] = source[old, j]

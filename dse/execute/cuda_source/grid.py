"""Size a launch. What CUDA would refuse is refused here, where the ranks can agree."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

from dse.core.schedule import Value
from dse.errors import ProgramError
from dse.execute.backends.base import Work
from dse.program.kernels import Blocks, CudaSource, axes
from dse.program.parameters import resolved
from dse.program.statements import Draft, Launch

_MAX_GRID, _MAX_BLOCK_DEPTH, _WARP = (2**31 - 1, 65535, 65535), 64, 32


class Grid(NamedTuple):
    blocks: tuple[int, ...]  # Along x, y and z, as is `block`.
    block: tuple[int, ...]
    shared_bytes: int


def names_by_source(draft: Draft) -> dict[object, tuple[str, ...]]:
    """The kernels and constants that the program takes from each, so that it is compiled once.

    A name stands once for each op that uses it.
    """
    names: dict[object, tuple[str, ...]] = defaultdict(tuple)
    for statement in draft.statements:
        for source in statement.functions:
            if isinstance(source, CudaSource):
                names[source.code] += _variant(source, draft.defaults).function, *source.constants
    return names


def sized(
    work: Work, launch: Launch, decisions: Mapping[str, Value], names: Mapping[object, Any]
) -> Work:
    """The work with its variant of CUDA source and its sizes. Nothing else has either."""
    if not isinstance(work.kernel.cuda, CudaSource):
        return work
    threads, block = (
        tuple(n for each in axes(extent) for n in axes(resolved(each, decisions)))
        for extent in (launch.threads, launch.block)
    )
    return work._replace(
        kernel=replace(work.kernel, cuda=_variant(work.kernel.cuda, decisions)),
        threads=Blocks(threads) if isinstance(launch.threads, Blocks) else threads,
        block=block,
        launch=replace(launch, arguments=resolved(launch.arguments, decisions)),
        beside=names[work.kernel.cuda.code],
    )


def grid_of(source: CudaSource, work: Work, largest_block: int) -> Grid:
    name, lanes = source.function, source.lanes
    shared: Any = source.shared_bytes
    if lanes < 1 or not isinstance(shared, Integral) or int(shared) < 0:
        raise ProgramError(
            f"{name} needs lanes of at least 1 and a whole shared_bytes of at least 0, but has "
            f"{lanes} and {shared}."
        )
    count, block = _three(name, work.threads), _three(name, work.block)
    shown = " x ".join(map(str, axes(work.block)))
    if not 1 <= math.prod(block) <= largest_block:
        raise ProgramError(f"{name} allows blocks of 1 to {largest_block} threads, not {shown}.")
    if block[2] > _MAX_BLOCK_DEPTH:
        raise ProgramError(f"A block has at most {_MAX_BLOCK_DEPTH} threads along z, not {shown}.")
    if lanes % _WARP == 0 and block[0] % _WARP:
        raise ProgramError(
            f"{name} works in whole warps, so its blocks must be a multiple of {_WARP} threads, "
            f"not {block[0]}."
        )
    if not isinstance(work.threads, Blocks):
        threads = count[0] * lanes, *count[1:]
        count = tuple(-(-needed // each) for needed, each in zip(threads, block, strict=True))
    for axis, blocks, most in zip("xyz", count, _MAX_GRID, strict=True):
        if blocks > most:
            raise ProgramError(
                f"{name} would need {blocks:,} blocks, which is too many: {axis} has {most:,}."
            )
    return Grid(count, block, int(shared))


def _three(name: str, extent: Any) -> tuple[int, ...]:
    given = axes(extent)
    if len(given) > 3 or not all(isinstance(each, Integral) and int(each) >= 0 for each in given):
        raise ProgramError(f"A size of {name} must be one to three whole numbers, not {given}.")
    return (*map(int, given), 1, 1)[:3]


def _variant(source: CudaSource, decisions: Mapping[str, Value]) -> CudaSource:
    """The same with no parameters: its macros are text, and the function is an instance."""
    macros = resolved(source.macros, decisions)
    listed = ", ".join(map(_in_c, resolved(source.template, decisions)))
    return replace(
        source,
        function=f"{source.function}<{listed}>" if listed else source.function,
        shared_bytes=resolved(source.shared_bytes, decisions),
        macros={name: _in_c(value) for name, value in macros.items()},
        constants=resolved(source.constants, decisions),
        template=(),
    )


def _in_c(value: Any) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(_in_c, value))
    return str(value).lower() if isinstance(value, bool) else str(value)

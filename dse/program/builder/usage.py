"""Work out from a call's keywords and `args` what it touches, and what its function gets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from dse.core.structure import Op
from dse.program.access import Access, ByValue, Mode, Range, RangeNumber
from dse.program.buffers import Buffer, overlap, whole
from dse.program.builder.arguments import Buffers, flatten
from dse.program.parameters import leaves, mapped, substituted
from dse.program.statements import HostCall, Launch, Statement
from dse.program.user_code import refusal


@dataclass(frozen=True, eq=False)
class Usage:
    """A call, with its `Range` still open."""

    accesses: tuple[Access, ...]
    arguments: tuple[Any, ...]  # Each buffer stands in them as its `Access`.
    in_order: bool

    def output_shape(self, piece: range | None) -> tuple[int, ...]:
        """Of its first output, or else of its first input."""
        # One sum that all threads add to says nothing of their number.
        outputs = [each for each in self.accesses if each.writes and each.mode != "atomic"]
        first = outputs or self.accesses
        return first[0].touched(piece).shape if first else ()

    def statement(self, op: Op, action: Launch | HostCall, piece: range | None) -> Statement:
        """The op on a piece of its range, with the arguments put into `action`."""
        touched = {access: access.touched(piece) for access in self.accesses}
        given = {access: _as_argument(access, self.accesses) for access in self.accesses}
        arguments = mapped(
            on_piece(self.arguments, piece),
            lambda each: given[each] if isinstance(each, Access) else each,
        )
        written = frozenset(given[access] for access in given if access.writes)
        values = [each.buffer for each in arguments if isinstance(each, ByValue)]
        return Statement(
            op,
            replace(action, arguments=arguments, in_order=self.in_order, written=written),
            reads=(*(cells for access, cells in touched.items() if access.reads), *values),
            writes=tuple(cells for access, cells in touched.items() if access.writes),
            accumulates=tuple(cells for access, cells in touched.items() if access.adds),
            atomics=tuple(cells for access, cells in touched.items() if access.mode == "atomic"),
        )


def usage_of(
    op: Op, keywords: Mapping[Mode, Buffers], args: Sequence[Any], known: set[Buffer]
) -> Usage:
    if not isinstance(args, list | tuple):
        raise refusal(f"The args of {op.name} must be a tuple of values, not {args!r}.")
    listed = [
        Access(mode, buffer)
        for mode, buffers in keywords.items()
        for buffer in flatten(op.name, buffers, known)
    ]
    marked = _marked(op, args, known)
    for access in listed:
        if marked and whole(access.given).borrowed is None:
            raise refusal(
                f"The args of {op.name} are its whole call, so it would not get "
                f"'{access.given.name}'. Put it in its place among them, in dse.reads, "
                f"dse.updates or dse.writes."
            )
    accesses = (*marked, *listed)
    _check_accesses(op, accesses)
    return Usage(accesses, tuple(args) if marked else (*listed, *args), in_order=bool(marked))


def range_of(op: Op, usage: Usage, sizes: Any) -> Range | None:
    """The one that the call works on. `sizes` are those of its launch."""
    numbers = [each for each in leaves([usage.arguments, sizes]) if isinstance(each, RangeNumber)]
    used = [each.of for each in numbers] + [each.rows for each in usage.accesses if each.rows]
    bases = list(dict.fromkeys(each.base for each in used))
    if len(bases) > 1:
        raise refusal(
            f"{op.name} uses both {bases[0]} and {bases[1]}, but a call works on one Range. Make "
            f"it once, and name other cells with slices."
        )
    return bases[0] if bases else None


def is_told_its_rows(usage: Usage, sizes: Any) -> bool:
    """Whether the function can know which piece it is launched on."""

    def told(value: Any) -> set[str]:
        return {each.which for each in leaves(value) if isinstance(each, RangeNumber)}

    passed = told(usage.arguments)
    return bool(passed & {"start", "stop"}) and len(passed | told(sizes)) > 1


def on_piece(value: Any, piece: range | None) -> Any:
    """The same, with numbers for the start, stop and size of its range."""

    def number(each: Any) -> Any:
        if not isinstance(each, RangeNumber):
            return each
        return each.on(each.of.rows if piece is None else piece)

    return substituted(value, number)


def _as_argument(access: Access, accesses: Sequence[Access]) -> Buffer:
    """A buffer that the call takes twice is two objects, of which only one may be written."""
    buffer = access.given
    if access.writes or not any(each.writes and each.given is buffer for each in accesses):
        return buffer
    return replace(buffer, parent=whole(buffer), initial=None, borrowed=None)


def _marked(op: Op, args: Sequence[Any], known: set[Buffer]) -> list[Access]:
    for argument in args:
        for each in leaves(argument):
            if isinstance(each, Buffer):
                raise refusal(
                    f"The args of {op.name} hold the bare buffer '{each.name}'. Put it in "
                    f"dse.reads, dse.updates or dse.writes, so that the op can be ordered."
                )
            if isinstance(each, Range):
                raise refusal(f"The args of {op.name} hold {each}. Pass its start and stop.")
            if isinstance(each, ByValue):
                flatten(op.name, each.buffer, known)
                if each is not argument:
                    raise refusal(
                        f"dse.value of '{each.buffer.name}' is inside an argument of {op.name}. "
                        f"Keep the whole struct in a host buffer of one cell, and pass its value."
                    )
    marked = list(dict.fromkeys(each for each in leaves(list(args)) if isinstance(each, Access)))
    flatten(op.name, [access.given for access in marked], known)
    return marked


def _check_accesses(op: Op, accesses: Sequence[Access]) -> None:
    summed = [each.touched() for each in accesses if each.adds]
    others = [each.touched() for each in accesses if not each.adds]
    for buffer, other in product(summed, others):
        if overlap(buffer, other):
            raise refusal(
                f"{op.name} accumulates into '{buffer.name}' and also uses '{other.name}', so "
                f"its place among the others would matter. Pass it as updates."
            )
    for buffer in (access.given for access in accesses):
        if buffer.host and op.on_stream:
            raise refusal(
                f"{op.name} runs on the device, but '{buffer.name}' is in host memory. Use copy() "
                f"to bring it over, or dse.value to pass one number."
            )
        if not buffer.host and not op.on_stream:
            raise refusal(
                f"{op.name} runs on the host, but '{buffer.name}' is in device memory. Use copy() "
                f"to bring it over."
            )

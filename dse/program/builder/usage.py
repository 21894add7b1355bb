"""Work out from a call's keywords and `args` what it touches, and what its function gets."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from dse.core.structure import Op
from dse.program.access import Access, ByValue, Mode, Range, RangeNumber, on_piece
from dse.program.buffers import Buffer, overlap, whole
from dse.program.builder.arguments import Buffers, flatten
from dse.program.parameters import leaves, mapped
from dse.program.statements import HostCall, Launch
from dse.program.user_code import refusal

_KEYWORDS: tuple[Mode, ...] = "reads", "updates", "accumulates", "writes"


class Usage:
    """A call, with its `Range` still open."""

    def __init__(self, op: Op, keywords: Sequence[Buffers], args: Sequence[Any]) -> None:
        marked = _marked(op, args)
        listed = [
            Access(mode, buffer)
            for mode, buffers in zip(_KEYWORDS, keywords, strict=True)
            for buffer in flatten(op.name, buffers)
        ]
        for access in listed:
            if marked and whole(access.given).borrowed is None:
                raise refusal(
                    f"The args of {op.name} are its whole call, so it would not get "
                    f"'{access.given.name}'. Put it in its place among them, in dse.reads, "
                    f"dse.updates or dse.writes."
                )
        self.op, self.in_order = op, bool(marked)
        self.accesses = (*marked, *listed)
        # Each buffer stands in them as its `Access`.
        self.arguments = tuple(args) if marked else (*listed, *args)
        _check_accesses(op, self.accesses)

    def output_shape(self, piece: range | None) -> tuple[int, ...]:
        """Of its first output, or else of its first input."""
        # One sum that all threads add to says nothing of their number.
        outputs = [each for each in self.accesses if each.writes and each.mode != "atomic"]
        first = outputs or self.accesses
        return first[0].on(piece).cells.shape if first else ()

    def put_into(self, action: Launch | HostCall, piece: range | None) -> Launch | HostCall:
        """The action, with the arguments and accesses of a piece of the range, or else of all."""
        given = {access: _as_argument(access, self.accesses) for access in self.accesses}
        arguments = on_piece(self.arguments, piece)
        return replace(
            action,
            arguments=mapped(arguments, lambda a: given[a] if isinstance(a, Access) else a),
            in_order=self.in_order,
            written=frozenset(given[access] for access in given if access.writes),
            accesses=tuple(access.on(piece) for access in self.accesses),
        )

    def told_rows(self, sizes: Any) -> range | None:
        """Its range, if the function can know which piece it is on. `sizes` are of its launch."""
        passed = range_numbers(self.arguments)
        told = passed + range_numbers(sizes)
        ranges = [each.of for each in told] + [each.rows for each in self.accesses if each.rows]
        bases = list(dict.fromkeys(each.base for each in ranges))
        if len(bases) > 1:
            raise refusal(
                f"{self.op.name} uses both {bases[0]} and {bases[1]}, but a call works on one "
                f"Range. Make it once, and name other cells with slices."
            )
        knows_an_end = any(each.which != "size" for each in passed)
        return bases[0].rows if knows_an_end and len({each.which for each in told}) > 1 else None


def range_numbers(value: Any) -> list[RangeNumber]:
    return [each for each in leaves(value) if isinstance(each, RangeNumber)]


def _as_argument(access: Access, accesses: Sequence[Access]) -> Buffer:
    """A buffer that the call takes twice is two objects, of which only one may be written."""
    buffer = access.given
    if access.writes or not any(each.writes and each.given is buffer for each in accesses):
        return buffer
    return replace(buffer, parent=whole(buffer), initial=None, borrowed=None)


def _marked(op: Op, args: Sequence[Any]) -> list[Access]:
    if not isinstance(args, list | tuple):
        raise refusal(f"The args of {op.name} must be a tuple of values, not {args!r}.")
    for argument in args:
        for each in leaves(argument):
            if isinstance(each, Buffer):
                raise refusal(
                    f"The args of {op.name} hold the bare buffer '{each.name}'. Put it in "
                    f"dse.reads, dse.updates or dse.writes, so that the op can be ordered."
                )
            if isinstance(each, Range):
                raise refusal(f"The args of {op.name} hold {each}. Pass its start and stop.")
            if isinstance(each, ByValue) and each is not argument:
                raise refusal(
                    f"dse.value of '{each.buffer.name}' is inside an argument of {op.name}. "
                    f"Keep the whole struct in a host buffer of one cell, and pass its value."
                )
    return list(dict.fromkeys(each for each in leaves(list(args)) if isinstance(each, Access)))


def _check_accesses(op: Op, accesses: Sequence[Access]) -> None:
    for summed, other in product(accesses, repeat=2):
        if summed.adds and not other.adds and overlap(summed.cells, other.cells):
            raise refusal(
                f"{op.name} accumulates into '{summed.cells.name}' and also uses "
                f"'{other.cells.name}', so its place among the others would matter. Pass it as "
                f"updates."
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
                f"to bring it over, or declare it with host=True."
            )

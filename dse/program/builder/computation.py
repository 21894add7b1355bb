"""The builder's calls that run a function of the user's: on a stream, or on the host."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from dse.core.structure import Op
from dse.program.access import ByValue, on_piece
from dse.program.builder.arguments import Buffers, checked_count, listed_decision
from dse.program.builder.recorder import Recorder
from dse.program.builder.usage import Usage, range_numbers
from dse.program.foreign.calls import with_checked_calls
from dse.program.kernels import Blocks, CudaSource, Extent, Function, Kernel, Prepared, axes
from dse.program.parameters import Parameter
from dse.program.statements import HostCall, Launch, Statement
from dse.program.user_code import located, refusal

_AnyKernel = Kernel | CudaSource | Function
_Amount = float | Parameter | None


class Computation(Recorder):
    def kernel(
        self,
        name: str,
        kernel: _AnyKernel | Mapping[str, _AnyKernel],
        *,
        reads: Buffers = (),
        updates: Buffers = (),
        accumulates: Buffers = (),
        writes: Buffers = (),
        args: Sequence[Any] = (),
        threads: Extent | None = None,
        grid: Extent | None = None,
        block: Extent = 256,
        flops: _Amount = None,
        bytes: _Amount = None,
        group: str | None = None,
        at: str | None = None,
    ) -> None:
        """Work on a stream. A mapping offers rival kernels, of which the first is as written.

        A `CudaSource` is launched on `threads` (by default, one for each element of the first
        output), or on a `grid` of blocks. These and `block` have up to three axes, x first.
        """
        with located(at):
            op = self._op(name, "kernel", group, flops, bytes)
            usage = Usage(op, (reads, updates, accumulates, writes), args)
            choice = self._named(name)  # One for all iterations.
            rivals: Mapping[Any, Any] = kernel if isinstance(kernel, Mapping) else {None: kernel}
            kernels = {key: _as_kernel(usage, rival) for key, rival in rivals.items()}
            if isinstance(kernel, Mapping):
                self._decide(listed_decision(choice, kernel, kind="choice", op=choice))
            sizes = threads, grid, block

            def launched(op: Op, piece: range | None) -> Statement:
                extents = self._extents(op.name, usage.output_shape(piece), on_piece(sizes, piece))
                launch = usage.put_into(Launch(kernels, (), *extents, choice), piece)
                return with_checked_calls(Statement(op, launch), self._draft)

            if (rows := usage.told_rows(sizes)) is None:
                self._add(launched(op, None))
            else:
                whole = launched(replace(op, rows=(rows.start, rows.stop)), None)
                self._add(replace(whole, on_piece=launched))

    def host(
        self,
        name: str,
        function: Function,
        *,
        reads: Buffers = (),
        updates: Buffers = (),
        accumulates: Buffers = (),
        writes: Buffers = (),
        args: Sequence[Any] = (),
        flops: _Amount = None,
        bytes: _Amount = None,
        group: str | None = None,
        at: str | None = None,
    ) -> None:
        """Work that the host does itself, on host buffers."""
        with located(at):
            op = self._op(name, "host", group, flops, bytes)
            if not callable(function) and not isinstance(function, Prepared):
                raise refusal(f"{op.name} needs a function, not {function!r}.")
            usage = Usage(op, (reads, updates, accumulates, writes), args)
            _check_version(usage, function)
            call = usage.put_into(HostCall(function, ()), None)
            self._add(with_checked_calls(Statement(op, call), self._draft))

    def _extents(self, op: str, shape: tuple[int, ...], sizes: Any) -> tuple[Extent, Extent]:
        """The threads or blocks, and the block. By default each cell of `shape` gets a thread."""
        threads, grid, block = sizes
        block = _checked_extent(f"The block of {op}", block, least=1)
        if grid is not None:
            if threads is not None:
                raise refusal(f"{op} takes threads or grid, not both.")
            return Blocks(axes(_checked_extent(f"The grid of {op}", grid))), block
        if threads is None:
            tuned = self._draft.decisions.get(block.name) if isinstance(block, Parameter) else None
            count = len(axes(tuned.default if tuned else block))
            if count not in (1, len(shape)):
                raise refusal(
                    f"The block of {op} has {count} axes, but its output has {len(shape)}. Give "
                    f"threads or grid."
                )
            threads = math.prod(shape) if count == 1 else shape[::-1]
        return _checked_extent(f"The threads of {op}", threads), block


def _checked_extent(what: str, value: Any, least: int = 0) -> Extent:
    if not 1 <= len(axes(value)) <= 3:
        raise refusal(f"{what} can have one to three axes, not {value!r}.")
    counts = tuple(
        each if isinstance(each, Parameter) else checked_count(what, each, least)
        for each in axes(value)
    )
    return counts if len(counts) > 1 else counts[0]


def _as_kernel(usage: Usage, given: Any) -> Kernel:
    """A bare function serves both backends, as NumPy's ufuncs do."""
    if isinstance(given, Kernel):
        kernel = given
    elif isinstance(given, CudaSource):
        kernel = Kernel(cuda=given)
    elif callable(given) or isinstance(given, Prepared):
        kernel = Kernel(given, given)
    else:
        raise refusal(f"{usage.op.name} needs a function, Kernel or CudaSource, not {given!r}.")
    _check_version(usage, kernel.cpu)
    _check_version(usage, kernel.cuda)
    return kernel


def _check_version(usage: Usage, version: Any) -> None:
    if isinstance(version, Prepared) and any(isinstance(a, ByValue) for a in usage.arguments):
        raise refusal(
            f"{usage.op.name} is Prepared, so it gets its arguments only once, and dse.value would "
            f"not change. Give a plain function."
        )
    if isinstance(version, CudaSource):
        for number in range_numbers([version.shared_bytes, version.macros, version.template]):
            raise refusal(
                f"The CudaSource of {usage.op.name} uses {number}, which differs from piece to "
                f"piece. It can go only in args, threads, grid and block."
            )

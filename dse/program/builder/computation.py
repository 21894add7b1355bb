"""The builder's calls that run a function of the user's: on a stream, or on the host."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from dse.core.structure import Op
from dse.program.access import ByValue, Mode, RangeNumber
from dse.program.builder import arguments
from dse.program.builder.arguments import Buffers
from dse.program.builder.recorder import Recorder
from dse.program.builder.usage import Usage, is_told_its_rows, on_piece, range_of, usage_of
from dse.program.foreign.calls import with_checked_calls
from dse.program.kernels import CudaSource, Extent, Function, Kernel, Prepared, as_kernel
from dse.program.parameters import Parameter, leaves
from dse.program.statements import HostCall, Launch, Statement, Sweep
from dse.program.user_code import located, refusal

_AnyKernel = Kernel | CudaSource | Function
_Amount = float | Parameter | None


class Computation:
    _recorder: Recorder

    @located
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
        recorder = self._recorder
        op = recorder.op(name, "kernel", group, on_piece(flops, None), on_piece(bytes, None))
        usage = usage_of(op, _by_mode(reads, updates, accumulates, writes), args, recorder.known)
        choice = recorder.named(name)  # One for all iterations.
        kernels = _kernels(op, kernel, usage)
        if isinstance(kernel, Mapping):
            recorder.decide(arguments.listed_decision(choice, kernel, kind="choice", op=choice))
        sizes = threads, grid, block

        def launched(op: Op, piece: range | None) -> Statement:
            threads, grid, block = on_piece(sizes, piece)
            shape = usage.output_shape(piece)
            extents = arguments.launch_extents(op.name, threads, grid, block, shape, recorder.draft)
            statement = usage.statement(op, Launch(kernels, (), *extents, choice), piece)
            return with_checked_calls(statement, recorder.draft)

        given = range_of(op, usage, sizes)
        if given is None or not is_told_its_rows(usage, sizes):
            recorder.append(launched(op, None))
            return
        rows = given.rows
        whole = launched(replace(op, rows=(rows.start, rows.stop)), None)
        recorder.append(replace(whole, sweep=Sweep(rows, usage.accesses, launched)))

    @located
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
        recorder = self._recorder
        op = recorder.op(name, "host", group, on_piece(flops, None), on_piece(bytes, None))
        if not callable(function) and not isinstance(function, Prepared):
            raise refusal(f"{op.name} needs a function, not {function!r}.")
        usage = usage_of(op, _by_mode(reads, updates, accumulates, writes), args, recorder.known)
        _check_version(op, function, usage)
        statement = usage.statement(op, HostCall(function, ()), None)
        recorder.append(with_checked_calls(statement, recorder.draft))


def _by_mode(*buffers: Buffers) -> dict[Mode, Buffers]:
    modes: tuple[Mode, ...] = "reads", "updates", "accumulates", "writes"
    return dict(zip(modes, buffers, strict=True))


def _kernels(op: Op, given: Any, usage: Usage) -> dict[Any, Kernel]:
    rivals = dict(given) if isinstance(given, Mapping) else {None: given}
    for rival in rivals.values():
        if not callable(rival) and not isinstance(rival, Kernel | CudaSource | Prepared):
            raise refusal(f"{op.name} needs a function, Kernel or CudaSource, not {rival!r}.")
    kernels = {key: as_kernel(rival) for key, rival in rivals.items()}
    for kernel in kernels.values():
        _check_version(op, kernel.cpu, usage)
        _check_version(op, kernel.cuda, usage)
    return kernels


def _check_version(op: Op, version: Any, usage: Usage) -> None:
    if isinstance(version, Prepared) and any(isinstance(a, ByValue) for a in usage.arguments):
        raise refusal(
            f"{op.name} is Prepared, so it gets its arguments only once, and dse.value would not "
            f"change. Give a plain function."
        )
    if isinstance(version, CudaSource):
        fixed = [version.shared_bytes, dict(version.macros), list(version.template)]
        for number in (each for each in leaves(fixed) if isinstance(each, RangeNumber)):
            raise refusal(
                f"The CudaSource of {op.name} uses {number}, which differs from piece to piece. "
                f"It can go only in args, threads, grid and block."
            )

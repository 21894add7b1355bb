"""Calls that compiled code can make: each is an address of code and an address of arguments."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, is_jitted

from dse.compiled import specialise
from dse.program.kernels import Call, Cell, current

LIBC = ctypes.CDLL(None)
_Entry = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)
_SLOT = 8  # The bytes that each argument is given.
_FLOATS = {4: ir.FloatType(), 8: ir.DoubleType()}
Number = np.integer[Any] | np.floating[Any] | np.bool_
Failure = Callable[[int], BaseException]


class NativeCall:
    """`entry(data)` makes the call, and returns 0 or a status. Python can make it too."""

    in_python = False  # It runs Python code, now or when its stream gets there.
    label = ""  # Its op, if it is a stream's work.

    def __init__(self, entry: int, data: int, failure: Failure | None, owners: object) -> None:
        self.entry, self.data = entry, data
        self._failure = failure
        self.owners = [owners]  # The code has bare addresses, so their owners must stay alive.

    def __call__(self) -> None:
        if status := _Entry(self.entry)(self.data):
            raise self.error(status)

    def error(self, status: int) -> BaseException:
        assert self._failure is not None
        return self._failure(status)


@intrinsic  # type: ignore[untyped-decorator]
def enter(_: Any, entry: Any, data: Any) -> Any:
    """Make a `NativeCall` from compiled code."""

    def generate(_: Any, build: Any, __: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(32), [ir.IntType(64)]).as_pointer()
        return build.call(build.inttoptr(arguments[0], kind), [arguments[1]])

    return types.int32(types.int64, types.int64), generate


def foreign(
    function: Any,
    arguments: Sequence[Number | int | Cell],
    failure: Failure | None = None,
    owners: object = None,
    keep: np.ndarray[Any, Any] | None = None,
) -> NativeCall:
    """A call of a C function, given by ctypes or by its address. A plain int is a pointer or size.

    With `failure`, the function returns an int, and any but 0 becomes that exception. With
    `keep`, it returns an integer of that array's type, and any but 0 is stored there. A `Cell`
    is read at each call.
    """
    address = function if isinstance(function, int) else _address(function)
    given = (address, 0 if keep is None else keep.ctypes.data, *arguments)
    values = [np.uintp(each) if isinstance(each, int) else each for each in given]
    slots = [np.uintp(v.array.ctypes.data) if isinstance(v, Cell) else v for v in values]
    packed = np.frombuffer(
        b"".join(np.asarray(each).tobytes().ljust(_SLOT, b"\0") for each in slots), np.uint8
    )
    dtypes = tuple(np.asarray(each).dtype for each in current(values[2:]))
    cells = tuple(place for place, each in enumerate(arguments) if isinstance(each, Cell))
    _, entry = _adapter(dtypes, cells, failure is not None, 0 if keep is None else keep.itemsize)
    return NativeCall(entry, packed.ctypes.data, failure, (function, packed, values, owners, keep))


def as_native(call: Call) -> NativeCall:
    """A Numba function is entered directly, and any other Python callable is called back."""
    if isinstance(call, NativeCall):
        return call
    if isinstance(call, partial) and is_jitted(call.func) and not call.keywords:
        return _entered_directly(call.func, call.args) or called_back(call)
    return called_back(call)


def compiled(function: Any, *arguments: Any) -> NativeCall:
    """A call of a `jit` function. It gets a `NativeCall` as two arguments, to pass to `enter`."""
    passed: list[Any] = []
    for each in arguments:
        passed += [each.entry, each.data] if isinstance(each, NativeCall) else [each]
    call = as_native(partial(function, *passed))
    call.owners.append(arguments)
    return call


def memmove(source: Any, target: Any) -> NativeCall:
    ends = target.ctypes.data, source.ctypes.data
    return foreign(LIBC.memmove, (*ends, source.nbytes), owners=(source, target))


def _address(function: Any) -> int:
    # Not `ctypes.cast`, which makes a cycle and so delays the freeing of what the call holds.
    return ctypes.c_size_t.from_address(ctypes.addressof(function)).value


def called_back(call: Call) -> NativeCall:
    errors: list[BaseException] = []

    def entry(_: int) -> int:
        try:
            call()
        except BaseException as error:
            errors[:] = [error]
            return 1
        return 0

    code = _Entry(entry)
    native = NativeCall(_address(code), 0, lambda _: errors[0], code)
    native.in_python = True
    return native


def _entered_directly(function: Any, arguments: tuple[Any, ...]) -> NativeCall | None:
    """None unless it takes only arrays and numbers, and returns nothing."""
    code = function.py_func.__code__
    pieces = [_flattened(each) for each in arguments]
    samples = current(arguments)
    open_to_types = function._can_compile or any(
        signature == tuple(map(function.typeof_pyval, samples)) for signature in function.signatures
    )
    if code.co_argcount != len(arguments) or not all(pieces) or not open_to_types:
        return None
    result = specialise(function, samples)
    signature, flat = result.signature, [number for piece in pieces for number in piece]
    convention = result.target_context.call_conv
    expected = convention.get_function_type(signature.return_type, signature.args).args
    if result.objectmode or str(signature.return_type) != "none" or len(expected) != 2 + len(flat):
        return None

    def failure(_: int) -> BaseException:
        # The exception is in a form that only Numba's own wrapper reads, so that is run too.
        try:
            function(*current(arguments))
        except Exception as error:
            return error
        return RuntimeError(f"{function.__name__} raised an exception, but not when run again.")

    outputs = np.zeros(2, np.uintp)  # Where the result and an exception would go.
    address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
    places = outputs.ctypes.data, outputs[1:].ctypes.data
    return foreign(address, [*places, *flat], failure, (function, arguments, outputs))


def _flattened(value: Any) -> list[Number | int | Cell]:
    """A value in Numba's calling convention. Empty for a kind that is not passed here."""
    if isinstance(value, Cell):
        if value.array.dtype.kind == "c":
            return [Cell(value.array.real), Cell(value.array.imag)]
        return [value] if _flattened(value.array[()]) else []
    if type(value) is np.ndarray:
        sizes = map(np.intp, (value.size, value.itemsize))
        layout = map(np.intp, (*value.shape, *value.strides))
        return [0, 0, *sizes, value.ctypes.data, *layout]
    if type(value) in (bool, int, float) or isinstance(value, np.generic):
        number = np.asarray(value)
        if number.dtype.kind in "biu" or number.dtype in (np.float32, np.float64):
            return [number.dtype.type(value)]
    return []


@cache
def _adapter(
    dtypes: tuple[np.dtype[Any], ...], cells: tuple[int, ...], has_status: bool, kept_bytes: int
) -> tuple[Any, int]:
    """Code that unpacks a function's address and arguments and calls it, with what keeps it alive.

    LLVM knows each machine's way to pass arguments, and builds this in a few milliseconds.
    """
    status, byte = ir.IntType(32), ir.IntType(8)
    passed = [_FLOATS[t.itemsize] if t.kind == "f" else ir.IntType(8 * t.itemsize) for t in dtypes]
    kept = ir.IntType(8 * kept_bytes or 8)
    returned = status if has_status else ir.VoidType()
    target = ir.FunctionType(kept if kept_bytes else returned, passed).as_pointer()
    module = ir.Module()
    adapter = ir.Function(module, ir.FunctionType(status, [byte.as_pointer()]), "adapter")
    build = ir.IRBuilder(adapter.append_basic_block())

    def load(slot: int, kind: Any) -> Any:
        address = build.gep(adapter.args[0], [status(_SLOT * slot)])
        return build.load(build.bitcast(address, kind.as_pointer()))

    function, keep = load(0, target), load(1, kept.as_pointer())
    arguments = [
        build.load(load(2 + place, kind.as_pointer())) if place in cells else load(2 + place, kind)
        for place, kind in enumerate(passed)
    ]
    # C compilers expect the caller to have widened a narrow integer.
    widening = {
        place: ("signext" if kind.kind == "i" else "zeroext",)
        for place, kind in enumerate(dtypes)
        if kind.itemsize < 4
    }
    result = build.call(function, arguments, arg_attrs=widening)
    if kept_bytes:
        with build.if_then(build.icmp_signed("!=", result, kept(0)), likely=False):
            build.store(result, keep)
    build.ret(result if has_status else status(0))
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(str(module)), machine)
    return engine, engine.get_function_address("adapter")

"""A function that has been found in its library, with its prototype."""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dse.errors import ProgramError
from dse.program.foreign import registers
from dse.program.foreign.types import DType, Prototype, as_ctype, is_plain
from dse.program.foreign.values import Bytes, converted, why_unknown


@dataclass(frozen=True, eq=False)
class Symbol:
    declared: Prototype
    order: tuple[str | None, ...]  # The parameters that get an op's first arguments.
    address: int
    digests: Mapping[str, str]  # Of its library, and of the user's libraries that that needs.

    def converted(self, place: int, value: Any, owners: list[Any]) -> Bytes:
        what, kind = self.declared.label(place), self.declared.parameters[place].type
        return converted(what, kind, value, owners)

    def result_type(self) -> DType | None:
        name, _, result, _ = self.declared
        if result.dtype is None and self.declared.has_status:
            return np.dtype(np.int32)
        if result.dtype is None and not result.is_void:
            raise ProgramError(
                f"{name} returns {result.names[0]}, a type that dse cannot tell. "
                f"{why_unknown(result)}"
            )
        if result.dtype is not None and not is_plain(result.dtype):
            raise ProgramError(f"{name} returns a packed or aligned struct. Fill it by pointer.")
        return result.dtype

    def through_ctypes(self, values: Sequence[Bytes]) -> Callable[[], Any]:
        """A call that reads the values anew each time."""
        result = self.result_type()
        if registers.is_beyond_ctypes(self.declared):
            values = registers.as_numbers(self.declared, values)
        # On Arm, ctypes before Python 3.11.8 and 3.12.1 mispasses a struct that holds an array.
        kinds = [as_ctype(value.dtype, arrays=False) for value in values]
        returned = None if result is None else as_ctype(result, arrays=False)
        passed = (k.from_address(v.ctypes.data) for k, v in zip(kinds, values, strict=True))
        call = partial(ctypes.CFUNCTYPE(returned, *kinds)(self.address), *passed)
        vars(call)["owners"] = values
        return call

"""A function that has been found in its library, with its prototype."""

import ctypes
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dse.errors import ProgramError
from dse.program.foreign.types import Prototype, as_ctype
from dse.program.foreign.values import Bytes, converted


@dataclass(frozen=True, eq=False)
class Symbol:
    declared: Prototype
    order: tuple[str | None, ...]  # The parameters that get an op's first arguments.
    address: int
    digests: Mapping[str, str]  # Of its library, and of the user's libraries that that needs.

    def label(self, place: int) -> str:
        name, parameter = self.declared.name, self.declared.parameters[place]
        return f"Parameter {place + 1} of {name} ({parameter.text})"

    def converted(self, place: int, value: Any, owners: list[Any]) -> Bytes:
        return converted(self.label(place), self.declared.parameters[place].type, value, owners)

    def result_type(self) -> np.dtype[Any] | None:
        name, _, result, _ = self.declared
        if result.dtype is None and self.declared.has_status:
            return np.dtype(np.int32)
        if not result.is_void and (result.dtype is None or result.dtype.shape):
            raise ProgramError(
                f"{name} returns {result.names[0]}, a type that dse cannot tell. Put one "
                f"definition of it, in plain C, before the prototype."
            )
        return result.dtype

    def through_ctypes(self, values: Sequence[Bytes]) -> tuple[Any, list[Any]]:
        """A Python function, and the arguments to call it with."""
        kinds, result = [as_ctype(value.dtype) for value in values], self.result_type()
        signature = ctypes.CFUNCTYPE(None if result is None else as_ctype(result), *kinds)
        pairs = zip(kinds, values, strict=True)
        return signature(self.address), [k.from_buffer_copy(v.tobytes()) for k, v in pairs]

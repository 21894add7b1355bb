"""A function in a shared library."""

import ctypes
import os
import threading
from collections.abc import Sequence
from typing import Any

from dse.errors import ProgramError
from dse.program.foreign import abi
from dse.program.foreign import library as libraries
from dse.program.foreign.declaration import Flags, read_prototype
from dse.program.foreign.types import as_ctype
from dse.program.foreign.values import Pointer, converted
from dse.program.user_code import at_users_line, calling_line, names_a_file, read_source

# Without an MPI job the ranks are threads, and an application's set-up is seldom safe for that.
_one_at_a_time = threading.RLock()


class CFunction:
    """A function in a shared library, as a kernel or a host op. `declaration` is its C prototype.

    A `cudaStream_t` parameter gets the op's stream. Pointers get the op's buffers in turn, and the
    rest get its args; or `order` names the parameters that get them. With `name`, `declaration`
    may be a whole header. Borrowed buffers that the function finds through state need no parameter.
    `flags` are those that the library was built with, or the path of its compile_commands.json.
    Call the object itself to run the application's set-up.
    """

    def __init__(
        self,
        library: str | os.PathLike[str] | ctypes.CDLL,
        declaration: str | os.PathLike[str],
        *,
        name: str | None = None,
        order: Sequence[str | None] = (),
        flags: Flags = None,
    ) -> None:
        with at_users_line():
            file, text = calling_line()[0].absolute().with_name("the declaration"), str(declaration)
            if names_a_file(declaration):
                file, text = read_source(declaration)
            names = order.replace(",", " ").split() if isinstance(order, str) else order
            loaded = libraries.load(library)
            self.order = tuple(names)
            self.declared = read_prototype(file, text, name, flags, loaded)
            abi.check(self.declared)
            self.address = libraries.address_of(loaded, self.declared.name)
            self.digests = libraries.digests(loaded)

    def __repr__(self) -> str:
        return f"<CFunction {self.declared.text}>"

    def __call__(self, *arguments: Any) -> Any:
        """Run it now, with a value for every parameter, and give what it returns."""
        name, _, result, parameters = self.declared
        owners: list[Any] = []
        values = []
        with at_users_line():
            if len(arguments) != len(parameters):
                raise ProgramError(
                    f"{name} has {len(parameters)} parameters, but is given {len(arguments)} "
                    f"arguments."
                )
            for parameter, argument in zip(parameters, arguments, strict=True):
                values.append(converted(parameter.label, parameter.type, argument, owners))
                if "MPI_Comm" in parameter.type.names and not values[-1]:
                    raise ProgramError(
                        f"{name} needs a real MPI communicator, and `dse space` and the sim "
                        f"backend have none. Explore with --backend cpu or cuda."
                    )
            call = abi.through_ctypes(self.declared, self.address, values)
        with _one_at_a_time:
            returned = call()
        if result.dtype is not None and result.dtype.names:
            return as_ctype(result.dtype).from_buffer_copy(returned)
        if result.to is None:
            return returned
        pointer = Pointer(returned)
        # The application may keep pointers to what it was given.
        vars(pointer).update(to=result.to, owners=owners)
        return pointer

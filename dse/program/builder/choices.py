"""The builder's calls that say what the search may choose, beyond order, streams and syncs."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from dse.core.schedule import Value
from dse.core.structure import HIGH, NORMAL, POLLING, compatible
from dse.errors import unknown_name
from dse.program.builder import arguments
from dse.program.builder.recorder import Recorder
from dse.program.builder.restrictions import tabulate
from dse.program.parameters import Parameter
from dse.program.statements import Constraint, MemoryLimit
from dse.program.user_code import caller, refusal

_V = TypeVar("_V", bound=Value)


class Choices(Recorder):
    def alternatives(self, name: str, values: Iterable[_V]) -> Iterator[_V]:
        """Loop over rival ways to write a stretch of the program; the search picks one pass."""
        given, outer = list(values), self._when
        choice = arguments.listed_decision(self._named(name), given, kind="choice")
        self._decide(choice)
        if choice.name in dict(outer):
            raise refusal(f"The alternatives of {choice.name} are nested inside themselves.")
        try:
            for value in given:
                self._when = (*outer, (choice.name, arguments.plain_value(value)))
                yield value
        finally:
            self._when = outer

    def iterations(self, count: int) -> Iterator[int]:
        """Unroll: loop over iterations that the search may overlap. Times stay per iteration.

        In iteration 2, ops, messages and new buffers are named `something@2`.
        """
        count = arguments.checked_count("The count of iterations", count, least=1)
        if self._iteration is not None:
            raise refusal("A loop over iterations() cannot be inside another.")
        for other, when, source in self._loops:
            if other != count and compatible(when, dict(self._when)):
                raise refusal(
                    f"This loop has {count} iterations, but the one at {source} has {other}. Times "
                    f"are per iteration, so all loops of a schedule need one count."
                )
        self._loops.append((count, self._when, caller()))
        try:
            for number in range(count):
                self._iteration = number
                yield number
        finally:
            self._iteration = None

    def integer(
        self,
        name: str,
        low: int,
        high: int,
        *,
        default: int | None = None,
        step: int = 1,
        log: bool = False,
    ) -> Parameter:
        """A whole number from `low` to `high`. With `log`, it doubles instead of stepping."""
        values = arguments.levels(name, low, high, default, log, step)
        return self.categorical(name, values, default=default)

    def real(
        self, name: str, low: float, high: float, *, default: float | None = None, log: bool = False
    ) -> Parameter:
        """A real number from `low` to `high`, searched on an even or logarithmic grid."""
        values = arguments.levels(name, low, high, default, log, None)
        return self.categorical(name, values, default=default)

    def categorical(
        self, name: str, values: Iterable[Value], *, default: Value | None = None
    ) -> Parameter:
        """One of some numbers, strings or tuples of numbers."""
        name = self._named(name)
        self._decide(arguments.listed_decision(name, values, default, kind="parameter"))
        return Parameter(name)

    def restrict(self, condition: Callable[..., object], *parameters: Parameter | str) -> None:
        """Search only the combinations of parameters or choices for which `condition` is true.

        It is called with the values of `parameters`, or else of those that its arguments name.
        """
        if not callable(condition):
            raise refusal(
                f"restrict takes a function, such as lambda x, y: x * y <= 1024, not {condition!r}."
            )
        if not parameters:
            taken = inspect.signature(condition).parameters.values()
            parameters = tuple(each.name for each in taken if each.default is each.empty)
        names = [self._decision_meant(each) for each in parameters]
        self._draft.restrictions.append(tabulate(self._draft, condition, names, self._when))

    def priority(self, *ops: str) -> None:
        """Let the search give a high priority to the streams that run these ops or groups.

        It adds the parameter "priority of NAME", for the first name, which is "normal" or "high".
        """
        if not ops:
            raise refusal("priority takes the names of one or more ops or groups.")
        name = f"priority of {self._named(ops[0])}"
        self._decide(arguments.listed_decision(name, (NORMAL, HIGH), kind="parameter"))
        names = tuple(map(arguments.checked_name, ops))
        self._draft.priorities.append((name, Constraint(names, self._scope, self._when, caller())))

    def allow_polling(self) -> None:
        """Let the search choose to call MPI while the host waits for the device.

        Many libraries advance a large message only inside their calls. It adds the parameter
        "MPI polling", which is "off" or "on".
        """
        self._decide(arguments.listed_decision(POLLING, ("off", "on"), kind="parameter"))

    def limit_memory(self, bytes: float) -> None:
        """Search only the alternatives whose device buffers take at most so much on each rank."""
        limit = arguments.checked_amount("A memory limit", bytes)
        if limit is not None:
            self._draft.memory_limits.append(MemoryLimit(limit, self._when, caller()))

    def _decision_meant(self, given: Parameter | str) -> str:
        known = self._draft.decisions
        meant = [given.name] if isinstance(given, Parameter) else [f"{self._scope}{given}", given]
        for name in meant:
            if name in known:
                return name
        raise refusal(
            f"{unknown_name('parameter or choice', str(meant[-1]), known)} Declare it before the "
            "restriction, or pass the parameters after the function."
        )

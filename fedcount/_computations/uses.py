"""The names that a computation gives a value: those of the fields and parameters that take it."""

import functools
from collections.abc import Iterator

from fedcount._computations.local_code import Place
from fedcount._computations.proto_types import Types
from fedcount._computations.values import Computed, Function, Placed, Struct, Value

# Every process of TFF returns these three, so they tell nothing of a value.
_PLAIN_NAMES = ("state", "result", "measurements")
_MOST_USES = 32
_MOST_FUNCTIONS = 2


class Uses:
    """Finds a value's names in every struct and local call of a round, dead code included.

    A process that drops the measurements of an inner one has still named them.
    """

    def __init__(self, types: Types, takers: list[Value]) -> None:
        self._types = types
        self._takers = takers
        self._names: dict[Value, str | None] = {}

    @functools.cached_property
    def _taken_by(self) -> dict[Value, list[tuple[Value, int]]]:
        taken_by: dict[Value, list[tuple[Value, int]]] = {}
        for taker in self._takers:
            items = taker.after
            # The commonest struct of all is the operands of a `federated_map`, and has no names.
            if items and type(items[0]) is not Function:
                for at, item in enumerate(items):
                    key = item.member if type(item) is Placed else item
                    taken_by.setdefault(key, []).append((taker, at))
        return taken_by

    def name_of(self, value: Value) -> str | None:
        """Returns the name of a field or parameter that is `value` itself."""
        if value not in self._names:
            self._names[value] = self._first_name(value)
        return self._names[value]

    def _first_name(self, value: Value) -> str | None:
        for taker, place in self._uses(value):
            name = ""
            if type(taker) is Struct:
                name = taker.names[place[0]] if len(place) == 1 else ""
            elif type(taker) is Computed:
                steps = self._types.names(self._types.parameter(taker.node.type), place)
                name = steps[-1] if steps else ""
            if name and not name.isdecimal() and name not in _PLAIN_NAMES:
                return name
        return None

    def name_after(self, value: Value) -> str | None:
        """Returns the name of what is computed from `value`, as a mean is from a sum."""
        for _ in range(_MOST_FUNCTIONS):
            functions = {taker for taker, _ in self._uses(value) if type(taker) is Computed}
            if len(functions) != 1:
                break
            value = functions.pop()
            if name := self.name_of(value):
                return name
        return None

    def _uses(self, value: Value) -> Iterator[tuple[Value, Place]]:
        """Yields the structs that hold `value` and the functions that take it, nearest first."""
        pending: list[tuple[Value, Place]] = [(value, ())]
        for item, below in pending:
            for taker, at in self._taken_by.get(item, [])[:_MOST_USES]:
                place = (at, *below) if type(taker) is Struct else below
                yield taker, place
                if type(taker) is Struct and len(pending) < _MOST_USES:
                    pending.append((taker, place))

"""Records which real objects hold made-up values, and which have a size that the data decides."""

import enum
import sys
import weakref
from collections.abc import Callable
from typing import Any


class Source(enum.IntEnum):
    """Why a value is made up. One that has several sources takes the greatest."""

    NONE = 0
    RANDOM = 1  # It was drawn from a generator that the data could have used.
    VALUES = 2  # It was computed from the values of the data or of trained weights.
    DATA = 3  # It is the data, or follows the data's shape.


class IdentityMap:
    """Keeps a value for an object, by its identity, for as long as anything else holds it."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[Any, Callable[[], Any]]] = {}
        self._limit = 1000

    def get(self, thing: object) -> Any:
        entry = self._entries.get(id(thing))
        return entry[0] if entry and entry[1]() is not None else None

    def set(self, thing: object, value: Any) -> None:
        try:
            self._entries[id(thing)] = value, weakref.ref(thing)
        except TypeError:  # Lists, dicts and NumPy's scalars take no weak reference.
            self._entries[id(thing)] = value, lambda: sys.getrefcount(thing) > 2 or None
        if len(self._entries) > self._limit:
            self.sweep()

    def sweep(self) -> None:
        """Forgets the objects that nothing else holds."""
        for key, (_, is_held) in list(self._entries.items()):
            if is_held() is None:
                self._entries.pop(key, None)
        self._limit = 2 * len(self._entries) + 1000


class Ledger:
    """The marks of objects that can't carry one themselves.

    Attributes:
      has_marks: Until something is made up, the hooks only pass each operation on.
      sources: The `Source` of an array's memory, or of any other object.
      stand_ins: The unknown that answers for a real object whose size the data has changed.
      possible_aliases: For what a marked value chose, the objects that it may really be.
      may_be_none: The real objects in whose place the data could have left None.
      contents: A `Source` or an unknown for bytes and texts, by their hash.
    """

    def __init__(self) -> None:
        self.has_marks = False
        self.sources = IdentityMap()
        self.stand_ins = IdentityMap()
        self.possible_aliases = IdentityMap()
        self.may_be_none = IdentityMap()
        self.contents: dict[int, Any] = {}

    def replace(self, thing: object, stand_in: Any) -> None:
        """Has the unknown `stand_in` answer for a real object from now on."""
        self.has_marks = True
        if self.stand_ins.get(thing) is None:
            self.stand_ins.set(thing, stand_in)
            for original in self.possible_aliases.get(thing) or ():
                self.replace(original, stand_in)

    def sweep(self) -> None:
        for entries in (self.possible_aliases, self.stand_ins, self.may_be_none, self.sources):
            entries.sweep()


LEDGER = Ledger()

"""Tables of a library's functions, by their full public names.

A function is found by identity, and a method by its owner's class. So a table never takes the
program's `sum`, or that of `numpy.ma`, for `numpy.sum`. No table imports anything.
"""

import sys
import types
from typing import Any, Generic, TypeVar

_T = TypeVar("_T")

# All the positions that a call's arguments can have.
ANY = range(sys.maxsize)


def full_names(homes: str, names: str) -> list[str]:
    """Returns each of the names in each of the modules or classes. Spaces separate both."""
    return [f"{home}.{name}" for home in homes.split() for name in names.split()]


class Table(Generic[_T]):
    """Gives a value for each listed function. A row has the value, the homes, and the names."""

    def __init__(self, *rows: tuple[_T, str, str]) -> None:
        self.by_name = {
            name: value for value, homes, names in rows for name in full_names(homes, names)
        }
        self._waiting: dict[str, list[tuple[str, _T]]] = {}
        for full_name, value in self.by_name.items():
            home, _, name = full_name.rpartition(".")
            self._waiting.setdefault(home, []).append((name, value))
        self._functions: dict[int, tuple[object, _T]] = {}
        self._methods: dict[str, list[tuple[type, _T]]] = {}
        self._modules_seen = 0

    def get(self, call: Any) -> _T | None:
        if len(sys.modules) != self._modules_seen:
            self._find_loaded()
        if found := self._functions.get(id(call.function)):
            return found[1]
        for kind, value in self._methods.get(call.name, ()):
            if isinstance(call.owner, kind):
                return value
        return None

    def has(self, call: Any) -> bool:
        return self.get(call) is not None

    def _find_loaded(self) -> None:
        self._modules_seen = len(sys.modules)
        for path in list(self._waiting):
            if (home := _loaded(path)) is None:
                continue
            for name, value in self._waiting.pop(path, ()):
                if isinstance(home, type):
                    self._methods.setdefault(name, []).append((home, value))
                elif (function := vars(home).get(name)) is not None:
                    self._functions[id(function)] = function, value


def listing(*rows: tuple[str, str]) -> Table[bool]:
    """Returns a table that only says which functions are in it."""
    return Table(*((True, homes, names) for homes, names in rows))


def _loaded(path: str) -> Any:
    """Returns the module or the class at a dotted path, if it has been imported in full."""
    found: Any = sys.modules.get(path)
    if found is None and "." in path:
        parent, _, name = path.rpartition(".")
        found = getattr(_loaded(parent), "__dict__", {}).get(name)
    if isinstance(found, types.ModuleType):
        return None if getattr(vars(found).get("__spec__"), "_initializing", False) else found
    return found if isinstance(found, type) else None

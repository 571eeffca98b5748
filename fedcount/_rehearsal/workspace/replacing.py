"""Puts a function of ours in the place of one of Python's or a library's, wherever it is held."""

import functools
import glob
import pathlib
import sys
import types
from collections.abc import Callable, Container, Mapping
from typing import Any

from fedcount._rehearsal import after_import

# These keep functions of `os` in their classes.
_HOLDING_IN_CLASSES = (pathlib, glob)
# These need the originals.
_OWN = "fedcount._rehearsal.workspace."


class Replacement:
    """Calls `instead` with the original and the arguments, and otherwise passes for the original.

    A plain function wouldn't do for a built-in one, as it becomes a method if a class holds it.
    """

    def __init__(self, original: Any, instead: Callable[..., Any]) -> None:
        functools.update_wrapper(self, original, updated=())
        self.original, self._instead = original, instead

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._instead(self.original, *args, **kwargs)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        is_method = instance is not None and isinstance(self.original, types.FunctionType)
        return types.MethodType(self, instance) if is_method else self

    def __reduce__(self) -> str:
        return str(self.original.__qualname__)


def attribute(
    module: types.ModuleType, name: str, instead: Callable[..., Any]
) -> list[Replacement]:
    """Replaces a module's function or `Class.method`, if this release has it, and returns that."""
    *owners, last = name.split(".")
    owner: Any = module
    for part in owners:
        owner = getattr(owner, part, None)
    if owner is None or not hasattr(owner, last):
        return []
    replacement = Replacement(getattr(owner, last), instead)
    setattr(owner, last, replacement)
    return [replacement]


def in_modules(
    names: Container[str], replace: Callable[[types.ModuleType], list[Replacement]]
) -> None:
    """Calls `replace` on each module of these names, now or as soon as it is imported."""
    in_loaded: list[Replacement] = []
    after_import.call(names.__contains__, lambda module: in_loaded.extend(replace(module)))
    if in_loaded:  # Other modules may have imported them by name already.
        everywhere(in_loaded)


def everywhere(replacements: list[Replacement]) -> None:
    """Rebinds the originals in each loaded module, so also where they were imported by name."""
    by_identity = {id(one.original): one for one in replacements}
    # Neither `isinstance` nor `vars` will do: an object may pass for a module, or be a lazy one.
    holders: list[tuple[Any, Mapping[str, Any]]] = [
        (module, object.__getattribute__(module, "__dict__"))
        for name, module in list(sys.modules.items())
        if issubclass(type(module), types.ModuleType) and not name.startswith(_OWN)
    ]
    for module in _HOLDING_IN_CLASSES:
        values = vars(module).values()
        holders += [(kind, vars(kind)) for kind in values if isinstance(kind, type)]
    for holder, names in holders:
        for name, value in list(names.items()):
            function = value.__func__ if type(value) is staticmethod else value
            if id(function) in by_identity:
                setattr(holder, name, by_identity[id(function)])

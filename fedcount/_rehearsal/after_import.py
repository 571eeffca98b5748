"""Changes a library's module as soon as it is loaded, without loading it."""

import importlib.machinery
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

_LOADERS = (importlib.machinery.SourceFileLoader, importlib.machinery.ExtensionFileLoader)


def call(is_wanted: Callable[[str], bool], change: Callable[[ModuleType], None]) -> None:
    """Calls `change` on each module whose name is wanted: now, or before its importer gets it."""
    for name, module in list(sys.modules.items()):
        if is_wanted(name) and module is not None:
            change(module)
    sys.meta_path.insert(0, _Finder(is_wanted, change))


class _Finder:
    def __init__(
        self, is_wanted: Callable[[str], bool], change: Callable[[ModuleType], None]
    ) -> None:
        self._is_wanted, self._change = is_wanted, change

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if not self._is_wanted(name):
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        loader: Any = spec and spec.loader
        if isinstance(loader, _LOADERS):
            execute = loader.exec_module

            def execute_and_change(module: ModuleType) -> None:
                execute(module)
                self._change(module)

            vars(loader)["exec_module"] = execute_and_change
        return spec

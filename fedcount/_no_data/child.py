"""Sets up the child process in which an app is rehearsed in one world."""

import builtins
import importlib.machinery
import importlib.util
import os
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fedcount._core.app_files import AppFiles
from fedcount._no_data import access, calls, files, operations, rewrite, stand_ins
from fedcount._no_data.world import APP_MARK, WORLD
from fedcount._runs.events import Noted


def install(
    setting: dict[str, Any], own: AppFiles, emit: Callable[[Noted], None], rule: calls.Rule
) -> None:
    """`rule` is that of the federated framework, and comes before all others."""
    # Two worlds run side by side, and PyTorch's threads would spin while they wait for a core.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    WORLD.rich, WORLD.answers = setting["rich"], setting["answers"]
    WORLD.emit = emit
    calls.LOADERS[:] = setting["loaders"]
    files.use(Path(setting["scratch"]))
    calls.RULES.insert(0, rule)
    sys.addaudithook(_refuse_downloads)
    hooks = types.SimpleNamespace(**{**vars(operations), **vars(access), **vars(calls)})
    names = {
        **vars(builtins),
        "__import__": stand_ins.importer(own.folders[0]),
        rewrite.HOOKS: hooks,
    }
    sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder), _Finder(names, own))
    for loader in calls.LOADERS:
        top = loader.partition(":")[0].partition(".")[0]
        if top not in sys.modules and importlib.util.find_spec(top) is None:
            WORLD.note("no such loader", loader)


def _refuse_downloads(event: str, arguments: tuple[Any, ...]) -> None:
    # Keras, torch.hub and pandas fetch through urllib. The Hub's client, for a config, doesn't.
    if event == "urllib.Request":
        files.refuse_download(str(arguments[0]))


class _Finder:
    """Has the app's own modules rewritten."""

    def __init__(self, names: dict[str, Any], own: AppFiles) -> None:
        self._names, self._own = names, own

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec = importlib.machinery.PathFinder.find_spec(name, path, target)
        if spec is None or not isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            return spec
        if self._own.is_own(spec.loader.path):
            spec.loader = _Loader(name, spec.loader.path, self._names)
        return spec


class _Loader(importlib.machinery.SourceFileLoader):
    def __init__(self, name: str, path: str, names: dict[str, Any]) -> None:
        super().__init__(name, path)
        self._names = names

    def exec_module(self, module: types.ModuleType) -> None:
        tree = rewrite.rewritten(self.get_data(self.path), self.path)
        vars(module).update({"__builtins__": self._names, APP_MARK: True})
        exec(compile(tree, self.path, "exec", dont_inherit=True), vars(module))
        for loader in calls.LOADERS:
            home, _, name = loader.partition(":")
            if home == self.name and not hasattr(module, name.partition(".")[0]):
                WORLD.note("no such loader", loader)

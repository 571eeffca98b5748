"""Sets up the child process in which an app is rehearsed in one world."""

import builtins
import importlib.machinery
import importlib.util
import os
import sys
import sysconfig
import types
from pathlib import Path
from typing import Any

from fedcount._no_data import access, calls, files, operations, rewrite, stand_ins
from fedcount._no_data.world import APP_MARK, WORLD
from fedcount._rehearsal.flower import without_data
from fedcount._rehearsal.flower.without_data import after_copying, before_sending

__all__ = ["after_copying", "before_sending", "install"]

# Libraries, even where they are installed from a checkout.
_NEVER_THE_APP = ("fedcount", "flwr", "torch", "numpy", "jax", "keras", "transformers", "peft")


def install(setting: dict[str, Any], app: Path) -> None:
    # Two worlds run side by side, and PyTorch's threads would spin while they wait for a core.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    WORLD.rich, WORLD.answers = setting["rich"], setting["answers"]
    WORLD.notes_file = setting["notes"]
    calls.LOADERS[:] = setting["loaders"]
    files.use(Path(setting["scratch"]))
    without_data.install()
    sys.addaudithook(_refuse_downloads)
    hooks = types.SimpleNamespace(**{**vars(operations), **vars(access), **vars(calls)})
    names = {**vars(builtins), "__import__": stand_ins.importer(app), rewrite.HOOKS: hooks}
    sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder), _Finder(names))
    for loader in calls.LOADERS:
        top = loader.partition(":")[0].partition(".")[0]
        if top not in sys.modules and importlib.util.find_spec(top) is None:
            WORLD.note("no such loader", loader)


def _refuse_downloads(event: str, arguments: tuple[Any, ...]) -> None:
    # Keras, torch.hub and pandas fetch through urllib. The Hub's client, for a config, doesn't.
    if event == "urllib.Request":
        files.refuse_download(str(arguments[0]))


class _Finder:
    """Takes any source that is not installed for the app's, so also a folder that apps share."""

    def __init__(self, names: dict[str, Any]) -> None:
        self._names = names
        self._standard = Path(sysconfig.get_path("stdlib")).resolve()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec = importlib.machinery.PathFinder.find_spec(name, path, target)
        if spec is None or not isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            return spec
        file = Path(spec.loader.path)
        installed = not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
        if installed or name.partition(".")[0] in _NEVER_THE_APP:
            return spec
        if not file.resolve().is_relative_to(self._standard):
            spec.loader = _Loader(name, str(file), self._names)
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

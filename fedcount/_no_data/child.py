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
from fedcount._no_data.libraries import table
from fedcount._no_data.world import APP_MARK, WORLD
from fedcount._runs.events import Noted

_HOOKS: tuple[Any, ...] = (
    *(calls.call, calls.spread, calls.spread_keywords),
    *(access.attribute, access.Attributes, access.Items, access.items_of, access.is_over_data),
    *(access.carry, access.start_gathering, access.gather_from, access.gathered),
    *(operations.binary, operations.in_place, operations.compare),
    *(operations.assume, operations.caught),
)


def install(
    setting: dict[str, Any], own: AppFiles, emit: Callable[[Noted], None], rule: Any
) -> None:
    """`rule` is that of the federated framework, and comes before all others."""
    # Two worlds run side by side, and PyTorch's threads would spin while they wait for a core.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    WORLD.rich, WORLD.answers = setting["rich"], setting["answers"]
    WORLD.emit = emit
    WORLD.loaders = setting["loaders"]
    files.use(Path(setting["scratch"]))
    WORLD.rules = (rule, *table.RULES)
    sys.addaudithook(_refuse_downloads)
    WORLD.hooks = types.SimpleNamespace(**{hook.__name__: hook for hook in _HOOKS})
    WORLD.builtins = {
        **vars(builtins),
        "__import__": stand_ins.importer(own, setting["stubs"]),
        rewrite.HOOKS: WORLD.hooks,
    }
    sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder), _Finder(own))
    for loader in WORLD.loaders:
        top = loader.partition(":")[0].partition(".")[0]
        if top not in sys.modules and importlib.util.find_spec(top) is None:
            WORLD.note("no such loader", loader)


def run_source(source: str | bytes, filename: str, namespace: dict[str, Any]) -> None:
    """Runs the app's source text, rewritten, in `namespace`."""
    namespace.update({"__builtins__": WORLD.builtins, APP_MARK: True})
    exec(
        compile(rewrite.rewritten(source, filename), filename, "exec", dont_inherit=True), namespace
    )


def _refuse_downloads(event: str, arguments: tuple[Any, ...]) -> None:
    # Keras, torch.hub and pandas fetch through urllib. The Hub's client, for a config, doesn't.
    if event == "urllib.Request":
        files.refuse_download(str(arguments[0]))


class _Finder:
    """Has the app's own modules rewritten."""

    def __init__(self, own: AppFiles) -> None:
        self._own = own

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec = importlib.machinery.PathFinder.find_spec(name, path, target)
        if spec is None or not isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            return spec
        if self._own.is_own(spec.loader.path):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: types.ModuleType) -> None:
        run_source(self.get_data(self.path), self.path, vars(module))
        for loader in WORLD.loaders:
            home, _, name = loader.partition(":")
            if home == self.name and not hasattr(module, name.partition(".")[0]):
                WORLD.note("no such loader", loader)

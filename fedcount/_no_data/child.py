"""Sets up the child process in which an app runs once without its data."""

import builtins
import contextlib
import functools
import gc
import importlib.machinery
import importlib.util
import os
import sys
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from fedcount._core.app_files import AppFiles
from fedcount._no_data import access, calls, control, operations, rewrite, stand_ins
from fedcount._no_data.libraries import files, table
from fedcount._no_data.skipping import Library
from fedcount._no_data.state import APP_MARK, STATE, Party
from fedcount._runs.events import Noted

# All that the rewritten source calls.
_HOOKS: tuple[Any, ...] = (
    *(calls.call, calls.load, calls.spread, calls.spread_keywords),
    *(access.attribute, access.Attributes, access.Items),
    *(operations.operate, operations.in_place, operations.compare, operations.compare_all),
    *(operations.formatted, operations.joined),
    *(control.tested, control.subject, control.decisions, control.Branch, control.Loop),
    *(control.unpacked, control.gathered, control.kept, control.displayed),
    *(control.carried, control.counted, control.either, control.caught),
)


def install(
    setting: dict[str, Any], own: AppFiles, emit: Callable[[Noted], None], framework: Library
) -> None:
    """`framework` has the habits of the federated framework, and is asked before all others."""
    vars(STATE).update(setting["scenario"], loaders=setting["loaders"], emit=emit, call=calls.call)
    STATE.file_name = functools.cache(
        lambda file: os.path.relpath(own.folders[0] / file, own.folders[0])
    )
    libraries = [framework, *(module.LIBRARY for module in table.MODULES)]
    for name, functions in zip(Library._fields, zip(*libraries, strict=True), strict=True):
        STATE.habits[name] = list(filter(None, functions))
    STATE.builtins = vars(builtins) | {
        "__import__": stand_ins.importer(own, setting["stubs"]),
        rewrite.HOOKS: types.SimpleNamespace(**{hook.__name__: hook for hook in _HOOKS}),
    }
    sys.addaudithook(_refuse_downloads)
    sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder), _Finder(own))
    for loader in STATE.loaders:
        top = loader.partition(":")[0].partition(".")[0]
        if top not in sys.modules and importlib.util.find_spec(top) is None:
            STATE.note("no loader", loader)


def run_source(source: str | bytes, filename: str, namespace: dict[str, Any]) -> None:
    """Runs the app's source text, rewritten, in `namespace`."""
    spec = namespace.get("__spec__")
    names = (
        namespace.get("__name__"),
        getattr(spec, "name", None),
        Path(filename).name.split(".")[0],
    )
    loaders = {
        one.partition(":")[2]: one for one in STATE.loaders if one.partition(":")[0] in names
    }
    for name, loader in loaders.items():
        if name.partition(".")[0] not in str(source):
            STATE.note("no loader", loader)
    tree = rewrite.rewritten(source, filename, loaders)
    namespace.update({"__builtins__": STATE.builtins, APP_MARK: True})
    exec(compile(tree, filename, "exec", dont_inherit=True), namespace)


@contextlib.contextmanager
def turn(client: int) -> Iterator[None]:
    """Keeps what a client does in this thread apart from the server, and from its other turns."""
    STATE.thread.party = party = Party(client)
    try:
        yield
    finally:
        STATE.thread.party = None
        was_large = any(key[0] == "perturb" for key in party.kept)
        party.kept.clear()
        for kept in (STATE.behind, STATE.changed, STATE.marks):
            kept.sweep()
        if was_large:  # A model's parts refer to each other, so it would wait for the collector.
            gc.collect()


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
        loader = getattr(spec, "loader", None)
        if (
            spec
            and isinstance(loader, importlib.machinery.SourceFileLoader)
            and self._own.is_own(loader.path)
        ):
            spec.loader = _Loader(name, loader.path)
        return spec


class _Loader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: types.ModuleType) -> None:
        run_source(self.get_data(self.path), self.path, vars(module))

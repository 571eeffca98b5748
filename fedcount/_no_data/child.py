"""Sets up the child process in which a program runs once without its data."""

import builtins
import contextlib
import gc
import importlib.machinery
import importlib.util
import sys
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from fedcount._core.app_files import AppFiles
from fedcount._core.errors import FedcountError
from fedcount._no_data import (
    access,
    calls,
    control,
    handlers,
    library_hooks,
    memory,
    notes,
    operations,
    parties,
    program,
    rewrite,
    stand_ins,
)
from fedcount._no_data.branches import BRANCHES
from fedcount._no_data.guesses import GUESSES
from fedcount._no_data.ledger import LEDGER
from fedcount._no_data.libraries import downloads, table
from fedcount._no_data.library_call import DISPATCH
from fedcount._no_data.library_hooks import Library
from fedcount._no_data.made_up import Number
from fedcount._no_data.setting import Setting
from fedcount._no_data.unknown import is_unknown
from fedcount._runs.prediction_events import LoaderSeen

# All that the rewritten source calls.
_HOOKS: tuple[Any, ...] = (
    *(calls.call, calls.load, calls.spread, calls.spread_keywords),
    *(access.attribute, access.Attributes, access.Items),
    *(operations.operate, operations.in_place, operations.compare, operations.compare_all),
    *(operations.formatted, operations.joined),
    *(control.tested, control.subject, control.decisions, control.Branch, control.Loop),
    *(control.unpacked, control.gathered, control.kept, control.displayed),
    *(control.carried, control.counted, control.either, control.caught),
    *(control.raising, control.Probe, control.probing, handlers.entered),
)


# The built-in names of the program's own modules.
_BUILTINS: dict[str, Any] = {}


def install(
    setting: Setting, own: AppFiles, emit: Callable[[Any], None], framework: Library
) -> None:
    """Sets up this process. `framework` is the federated framework, which is asked first."""
    notes.listen(emit)
    program.set_folder(own.folders[0])
    BRANCHES.scenario, GUESSES.is_large = setting.scenario, setting.scenario.is_large
    library_hooks.register([framework, *(module.LIBRARY for module in table.MODULES)])
    DISPATCH.append(calls.call)
    calls.LOADERS.extend(setting.loaders)
    _BUILTINS.update(vars(builtins), __import__=stand_ins.Importer(own, setting.stubs))
    _BUILTINS[rewrite.HOOKS] = types.SimpleNamespace(**{hook.__name__: hook for hook in _HOOKS})
    sys.addaudithook(_refuse_downloads)
    sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder), _Finder(own))
    for loader in setting.loaders:
        top = loader.partition(":")[0].partition(".")[0]
        if top not in sys.modules and importlib.util.find_spec(top) is None:
            notes.report(LoaderSeen(loader, was_called=False))
    if setting.most_memory is not None:
        memory.exit_beyond(setting.most_memory, emit)


def run_source(
    source: str | bytes, filename: str, namespace: dict[str, Any], flags: int = 0
) -> Any:
    """Runs the program's source, rewritten. Returns a coroutine if `flags` let it await."""
    spec = namespace.get("__spec__")
    names = (
        namespace.get("__name__"),
        getattr(spec, "name", None),
        Path(filename).name.split(".")[0],
    )
    loaders = {
        one.partition(":")[2]: one for one in calls.LOADERS if one.partition(":")[0] in names
    }
    for name, loader in loaders.items():
        if name.partition(".")[0] not in str(source):
            notes.report(LoaderSeen(loader, was_called=False))
    tree = rewrite.rewritten(source, filename, loaders)
    namespace.update({"__builtins__": _BUILTINS, program.OWN_MODULE: True})
    return eval(compile(tree, filename, "exec", flags, dont_inherit=True), namespace)


@contextlib.contextmanager
def turn(client: int) -> Iterator[None]:
    """Keeps what a client does in this thread apart from the server, and from its other turns."""
    with parties.of_client(client):
        try:
            yield
        finally:
            end_turn()


def end_turn() -> None:
    """Lets go of what the current party's skipped work has left."""
    memo = parties.current().memo
    was_large = any(key[0] == "perturb" for key in memo)
    memo.clear()
    LEDGER.sweep()
    if was_large:  # A model's parts refer to each other, so it would wait for the collector.
        gc.collect()


def count(value: Any, noun: str) -> int:
    """Returns a number of rounds or of clients, or a list's length, unless the data decided it."""
    if isinstance(value, Number) or is_unknown(value):
        raise FedcountError(
            f"{program.current_line()}: the data decides the number of {noun}; set it outright, or"
            " rehearse with data"
        )
    return int(value) if hasattr(value, "__index__") else len(value)


def _refuse_downloads(event: str, arguments: tuple[Any, ...]) -> None:
    # Keras, torch.hub and pandas fetch through urllib. The Hub's client, for a config, doesn't.
    if event == "urllib.Request":
        downloads.refuse(str(arguments[0]))


class _Finder:
    """Has the program's own modules rewritten."""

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

"""The libraries that an app's own modules get an unknown for, installed or not.

Other libraries still import the real ones, so none of them takes a stand-in for an install.
"""

import builtins
import dis
import sys
import types
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from fedcount._core.app_files import AppFiles
from fedcount._no_data.unknown import Kind, Unknown, unknown

_DATA = """flwr_datasets datasets tensorflow_datasets medmnist albumentations torchvision.datasets
    torchvision.transforms torchaudio.datasets torchtext.datasets torch_geometric.datasets
    keras.datasets tf_keras.datasets tensorflow.keras.datasets"""
_TRACKERS_AND_TRAINERS = """wandb mlflow tensorboard tensorboardX torch.utils.tensorboard comet_ml
    neptune clearml matplotlib seaborn evaluate trl bitsandbytes.optim"""
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(_DATA.split(), "data"),
    **dict.fromkeys(_TRACKERS_AND_TRAINERS.split(), "result"),
}
# Imported only once the app uses a part of them that is not stood in for.
_LAZY = ("torchvision", "torchaudio", "torchtext")


def for_module(name: str) -> Unknown | None:
    while name and name not in _KINDS:
        name = name.rpartition(".")[0]
    return unknown(_KINDS[name]) if name else None


class _Package:
    """A real package, of which some modules are stood in for."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __getattr__(self, name: str) -> Any:
        dotted = f"{self.__name__}.{name}"
        stand_in = for_module(dotted)
        if stand_in is not None:
            return stand_in
        if any(known.startswith(f"{dotted}.") for known in _KINDS):
            return _Package(dotted)
        return getattr(builtins.__import__(self.__name__, fromlist=[name]), name)


def importer(own: AppFiles, stubs: Sequence[str]) -> Any:
    """Returns the `__import__` of the app's own modules, which stands in for `stubs` too."""
    _KINDS.update(dict.fromkeys(stubs, "result"))

    def import_(
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> Any:
        top = name.partition(".")[0]
        parts = [name, *(f"{name}.{part}" for part in fromlist or ())]
        stood_in = name in _LAZY or any(for_module(part) is not None for part in parts)
        is_stub = any(f"{part}.".startswith(f"{stub}.") for part in parts for stub in stubs)
        if level or not stood_in or (not is_stub and _is_the_apps_own(own, top)):
            return builtins.__import__(name, globals, locals, fromlist or (), level)
        wanted = name if fromlist else top
        stand_in = for_module(wanted)
        module = _Package(wanted) if stand_in is None else stand_in
        if "*" not in (fromlist or ()):
            return module
        # A stand-in has every name, so it gives those that the importing module still lacks.
        names = {*_global_names(sys._getframe(1).f_code)} - {*globals, *vars(builtins)}
        found = {one: getattr(module, one) for one in names if hasattr(module, one)}
        return types.SimpleNamespace(**found)

    return import_


def _global_names(code: types.CodeType) -> Iterator[str]:
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield step.argval
        elif isinstance(step.argval, types.CodeType):
            yield from _global_names(step.argval)


def _is_the_apps_own(own: AppFiles, name: str) -> bool:
    patterns = (f"{name}.py", f"{name}/*.py")
    files = (file for entry in sys.path for one in patterns for file in Path(entry).glob(one))
    return any(own.is_own(str(file)) for file in files)

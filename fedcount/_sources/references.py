"""Loads `file.py:name` and `package.module:name`, the only sources that run code."""

import contextlib
import functools
import importlib
import importlib.util
import logging
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from fedcount._core.errors import FedcountError, MissingFileError, WrongKindError, suggestion

_DOTTED = r"[^\W\d]\w*(?:\.[^\W\d]\w*)*"
_REFERENCE = re.compile(rf"([^<\n]+\.py|{_DOTTED}):({_DOTTED})")
# Logged for each tensor, and harmless: by a secure sum, by DrJAX, and by TFF's packing of bits.
_NOISE = ("Object was never used", "No mesh", "This code path can temporarily allocate")

# Two checkouts may each have a `model.py`. So each folder has its own `sys.path`, and its
# own modules, which leave `sys.modules` while another folder's code runs.
_PATHS: dict[Path, list[str]] = {}
_MODULES: dict[Path, dict[str, ModuleType]] = {}


def is_reference(text: str) -> bool:
    return bool(_REFERENCE.fullmatch(text))


def load(text: str, folder: Path, build: Callable[[Any], Any]) -> Any:
    """Returns what `build` makes of the object named. It may call the user's code."""
    where, _, name = text.rpartition(":")
    if where.endswith(".py"):
        file = folder / where
        if not file.is_file():
            raise MissingFileError(f"{file}: no such file")
        where = str(file.resolve())
        folder = Path(where).parent
    return _load(where, name, folder.resolve(), build)


@functools.cache
def _load(where: str, name: str, folder: Path, build: Callable[[Any], Any]) -> Any:
    with _as_script_in(folder):
        value: Any = _script(where) if where.endswith(".py") else importlib.import_module(where)
        for part in name.split("."):
            if not hasattr(value, part):
                names = [name for name in dir(value) if not name.startswith("_")]
                raise FedcountError(f"there is no name {part!r}{suggestion(part, names)}")
            value = getattr(value, part)
        return build(value)


@functools.cache
def _script(file: str) -> ModuleType:
    # Under its own name if that is free, so that its neighbours import the same module.
    name = Path(file).stem
    if (loaded := sys.modules.get(name)) and getattr(loaded, "__file__", None) == file:
        return loaded
    if name in sys.modules:
        name = f"{name}_{len(sys.modules)}"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@contextlib.contextmanager
def _as_script_in(folder: Path) -> Iterator[None]:
    """Runs users' code as a script in `folder` would, but keeps stdout for results."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    for library in ("tensorflow", "absl", ""):
        logging.getLogger(library).addFilter(_is_not_noise)
    try:
        with _isolated(folder), contextlib.redirect_stdout(sys.stderr):
            yield
    except (FedcountError, WrongKindError):
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if Path(frame.filename).parent == folder]
        place = f" at {Path(own[-1].filename).name}, line {own[-1].lineno}" if own else ""
        raise FedcountError(f"raised {type(error).__name__}{place}: {error}") from error


@contextlib.contextmanager
def _isolated(folder: Path) -> Iterator[None]:
    """Keeps what the code does to the process from changing what a later source means."""
    for name in (name for modules in _MODULES.values() for name in modules):
        sys.modules.pop(name, None)
    known = set(sys.modules)
    sys.modules.update(_MODULES.get(folder, {}))
    outer = sys.argv, sys.path, os.getcwd()
    sys.argv, sys.path = sys.argv[:1], _PATHS.setdefault(folder, [str(folder), *sys.path])
    try:
        yield
    finally:
        # A library, which is on the outer path, stays loaded: TensorFlow can't load twice.
        roots = {folder, *(Path(entry).resolve() for entry in sys.path if entry not in outer[1])}
        sys.argv, sys.path, directory = outer
        os.chdir(directory)
        new = {name: sys.modules[name] for name in sys.modules.keys() - known}
        own = {
            name for name, module in new.items() if "." not in name and _found_in(module) in roots
        }
        _MODULES[folder] = {n: m for n, m in new.items() if n.partition(".")[0] in own}


def _found_in(module: ModuleType) -> Path | None:
    """Returns the entry of `sys.path` that a top-level module or package came from."""
    attributes = getattr(module, "__dict__", {})
    place = next(iter(attributes.get("__path__", ())), None) or attributes.get("__file__")
    return Path(place).parent.resolve() if isinstance(place, str) else None


def _is_not_noise(record: logging.LogRecord) -> bool:
    return not any(noise in str(record.msg) for noise in _NOISE)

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
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from fedcount._core.errors import FedcountError, MissingFileError, WrongKindError, suggestion
from fedcount._signatures import models, nests

_DOTTED = r"[^\W\d]\w*(?:\.[^\W\d]\w*)*"
_REFERENCE = re.compile(rf"([^<\n]+\.py|{_DOTTED}):({_DOTTED})")


def is_reference(text: str) -> bool:
    return bool(_REFERENCE.fullmatch(text))


def load(text: str, folder: Path) -> Any:
    """Returns the object named, or what it returns if it is a function."""
    where, _, name = text.rpartition(":")
    if where.endswith(".py"):
        file = folder / where
        if not file.is_file():
            raise MissingFileError(f"{file}: no such file")
        where = str(file.resolve())
        folder = Path(where).parent
    return _load(where, name, folder.resolve())


@functools.cache
def _load(where: str, name: str, folder: Path) -> Any:
    with _running(folder):
        value: Any = _module(where)
    for part in name.split("."):
        if not hasattr(value, part):
            names = [name for name in dir(value) if not name.startswith("_")]
            raise FedcountError(f"there is no name {part!r}{suggestion(part, names)}")
        value = getattr(value, part)
    if models.is_function(value) and not nests.is_container(value):
        models.check_takes_no_arguments(value)
        with _running(folder):
            value = value()
    return value


@functools.cache
def _module(where: str) -> ModuleType:
    if not where.endswith(".py"):
        return importlib.import_module(where)
    # Under its own name if that is free, so that its neighbours import the same module.
    name = Path(where).stem
    if (loaded := sys.modules.get(name)) and getattr(loaded, "__file__", None) == where:
        return loaded
    if name in sys.modules:
        name = f"{name}_{len(sys.modules)}"
    spec = importlib.util.spec_from_file_location(name, where)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _is_not_noise(record: logging.LogRecord) -> bool:
    """Building a secure sum makes TensorFlow log pages of harmless errors."""
    return "Object was never used" not in str(record.msg)


@contextlib.contextmanager
def _running(folder: Path) -> Iterator[None]:
    """Runs users' code as a script in `folder` would, but keeps stdout for results."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    logging.getLogger("tensorflow").addFilter(_is_not_noise)
    arguments, sys.argv = sys.argv, sys.argv[:1]
    sys.path.insert(0, str(folder))
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except (FedcountError, WrongKindError):
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [f for f in frames if Path(f.filename).parent == folder]
        place = f" at {Path(own[-1].filename).name}, line {own[-1].lineno}" if own else ""
        raise FedcountError(f"raised {type(error).__name__}{place}: {error}") from error
    finally:
        sys.argv = arguments
        sys.path.remove(str(folder))

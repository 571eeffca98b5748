"""Loads `file.py:name` and `package.module:name`, the only sources that run code."""

import contextlib
import functools
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from fedcount._core.errors import FedcountError, MissingFileError, WrongKindError, suggestion
from fedcount._frameworks import standalone

_DOTTED = r"[^\W\d]\w*(?:\.[^\W\d]\w*)*"
_REFERENCE = re.compile(rf"([^<\n]+\.py|{_DOTTED}):({_DOTTED})")

# Two checkouts may each have a `model.py`. So each folder has its own `sys.path`, and its
# own modules, which leave `sys.modules` while another folder's code runs.
_PATHS: dict[Path, list[str]] = {}
_MODULES: dict[Path, dict[str, ModuleType]] = {}


def is_reference(text: str) -> bool:
    return bool(_REFERENCE.fullmatch(text))


def locate(text: str, folder: Path) -> tuple[str, str, Path]:
    """Returns a reference's module or absolute file, its name, and the folder to import from."""
    where, _, name = text.rpartition(":")
    if not where.endswith(".py"):
        return where, name, folder.resolve()
    file = folder / where
    if not file.is_file():
        raise MissingFileError(f"{file}: no such file")
    return str(file.resolve()), name, file.resolve().parent


def load(text: str, folder: Path, build: Callable[[Any], Any]) -> Any:
    """Returns what `build` makes of the object named. It may call the user's code."""
    return _load(*locate(text, folder), build)


def no_such_name(name: str, others: list[str]) -> FedcountError:
    return FedcountError(f"there is no name {name!r}{suggestion(name, others)}")


def raised(kind: str, line: str, message: str) -> FedcountError:
    """Returns the error that tells of one from the user's code."""
    return FedcountError(f"raised {kind}{line}: {message}")


@functools.cache
def _load(where: str, name: str, folder: Path, build: Callable[[Any], Any]) -> Any:
    """Runs the user's code as a script in `folder` would run, but keeps stdout for results."""
    standalone.silence_libraries()
    try:
        with _isolated(folder), contextlib.redirect_stdout(sys.stderr):
            return build(standalone.object_at(where, name))
    except (FedcountError, WrongKindError):
        raise
    except standalone.NoSuchName as missing:
        raise no_such_name(*missing.args) from None
    except (Exception, SystemExit) as error:
        line = standalone.users_line(error, str(folder))
        raise raised(type(error).__name__, line, str(error)) from error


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

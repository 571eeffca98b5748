"""The modules that the program's own code gets an unknown for.

Those are the libraries of data, the trackers and the stubs, installed or not, and any module
whose absence would end the program. Other libraries still import the real ones, so none of them
takes a stand-in for an install.
"""

import builtins
import dis
import sys
import types
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from fedcount._core.app_files import AppFiles
from fedcount._no_data import handlers, library_hooks, notes
from fedcount._no_data.ledger import LEDGER
from fedcount._no_data.library_call import perform
from fedcount._no_data.unknown import Kind, Unknown, named, unknown
from fedcount._runs.prediction_events import StoodIn

_KINDS: dict[str, Kind] = {}
# Imported only once the program uses a part of them that is not stood in for.
_LAZY = ("torchvision", "torchaudio", "torchtext")


def for_module(name: str) -> Unknown | None:
    """Returns the unknown for a module or one of its names, if it is stood in for."""
    module = name
    while module and module not in _KINDS:
        module = module.rpartition(".")[0]
    return named(unknown(_KINDS[module]), name) if module else None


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
        try:
            return getattr(builtins.__import__(self.__name__, fromlist=[name]), name)
        except ModuleNotFoundError as error:
            if not _would_end_the_program(error):
                raise
            return _absent(dotted, error)


class Importer:
    """The `__import__` of the program's own modules."""

    def __init__(self, own: AppFiles, stubs: Sequence[str]) -> None:
        self._own, self._stubs = own, stubs
        _KINDS.update(dict.fromkeys(library_hooks.listed("data_modules"), "data"))
        _KINDS.update(dict.fromkeys([*library_hooks.listed("idle_modules"), *stubs], "result"))

    def __call__(
        self,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> Any:
        parts, top = fromlist or (), name.partition(".")[0]
        wanted = name if parts else top
        module: Any
        if not level and self._is_stood_in(name, parts):
            stand_in = for_module(wanted)
            module = _Package(wanted) if stand_in is None else stand_in
        else:
            try:
                return perform(builtins.__import__, name, globals, locals, parts, level)
            except ModuleNotFoundError as error:
                if level or not self._may_lack(top, error):
                    raise
                module = _absent(wanted, error)
        if "*" not in parts:
            return module
        # A stand-in has every name, so it gives those that the importing module still lacks.
        names = {*_global_names(sys._getframe(1).f_code)} - {*globals, *vars(builtins)}
        return types.SimpleNamespace(
            **{one: getattr(module, one) for one in names if hasattr(module, one)}
        )

    def _is_stood_in(self, name: str, parts: Sequence[str]) -> bool:
        modules = [name, *(f"{name}.{part}" for part in parts)]
        if any(f"{one}.".startswith(f"{stub}.") for one in modules for stub in self._stubs):
            return True
        is_listed = name in _LAZY or any(for_module(one) is not None for one in modules)
        return is_listed and not self._is_own(name.partition(".")[0])

    def _may_lack(self, top: str, error: ModuleNotFoundError) -> bool:
        """Whether an unknown may take the place of the package `top`, whose import failed."""
        packages = {top, error.name or ""}
        if not _would_end_the_program(error) or packages & library_hooks.listed("never_stood_in"):
            return False
        return not any(map(self._own.folder_with, packages))

    def _is_own(self, name: str) -> bool:
        patterns = (f"{name}.py", f"{name}/*.py")
        files = (file for entry in sys.path for one in patterns for file in Path(entry).glob(one))
        return any(self._own.is_own(str(file)) for file in files)


def _would_end_the_program(error: ModuleNotFoundError) -> bool:
    """Whether a whole package is absent, and no `try` expects that.

    A module that an installed package lacks is a matter of its release, and no data would help.
    """
    is_package = error.name is not None and "." not in error.name
    return is_package and not handlers.would_catch(ModuleNotFoundError)


def _absent(name: str, error: ModuleNotFoundError) -> Unknown:
    notes.report(StoodIn("module", error.name or name))
    LEDGER.has_marks = True
    return named(unknown("result"), name)


def _global_names(code: types.CodeType) -> Iterator[str]:
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield step.argval
        elif isinstance(step.argval, types.CodeType):
            yield from _global_names(step.argval)

"""Tells which library lacks the name, or refuses the call, that an error is about."""

import re
import sys
import traceback
from types import ModuleType

from fedcount._core.app_files import AppFiles

_WRONG_CALL = re.compile(
    r"([\w.<>]+)\(\) (got an unexpected keyword|takes .*positional argument|missing \d+ required)"
)


def library_of(error: BaseException, files: AppFiles) -> str | None:
    """Returns the installed package of which the program seems to expect another release."""
    module = None
    if isinstance(error, AttributeError) and isinstance(error.obj, ModuleType):
        module = error.obj.__name__
    elif isinstance(error, ImportError):
        module = error.name
    elif isinstance(error, TypeError) and (call := _WRONG_CALL.match(str(error))):
        return _library_of_call(call[1].partition(".")[0], error, files)
    return _installed_package(module, files)


def _library_of_call(name: str, error: BaseException, files: AppFiles) -> str | None:
    """Returns the caller's library, or else the one library that defines the name."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    callers = [frame.f_globals.get("__name__") for frame in frames]
    caller = next((one for one in reversed(callers) if not str(one).startswith("fedcount.")), None)
    if library := _installed_package(caller, files):
        return library
    modules = [one for one in list(sys.modules.values()) if isinstance(one, ModuleType)]
    homes = {getattr(vars(one)[name], "__module__", None) for one in modules if name in vars(one)}
    libraries = {_installed_package(home, files) for home in homes}
    return libraries.pop() if len(libraries) == 1 else None


def _installed_package(module: object, files: AppFiles) -> str | None:
    """Returns the top package of a module, if it is loaded and is a third party's."""
    package = str(module).partition(".")[0]
    file = vars(sys.modules.get(package, sys)).get("__file__")
    if package == "fedcount":
        return None
    if not isinstance(file, str) or package in sys.stdlib_module_names or files.is_own(file):
        return None
    return package

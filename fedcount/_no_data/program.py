"""Tells the program's own code from a library's, and finds the line of it that is running."""

import functools
import inspect
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Any

# In the globals of each of the program's own modules.
OWN_MODULE = "__fedcount_app__"

# The flag of a class that is not built in.
_MADE_AT_RUN_TIME = 1 << 9

_folder = Path()


def set_folder(folder: Path) -> None:
    global _folder  # noqa: PLW0603
    _folder = folder
    file_name.cache_clear()


@functools.cache
def file_name(file: str) -> str:
    """Returns a path from the program's folder, which is the same in every run."""
    return os.path.relpath(_folder / file, _folder)


def frames() -> Iterator[FrameType]:
    """Yields the frames of the program's own code that are running, the innermost first."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if OWN_MODULE in frame.f_globals:
            yield frame
        frame = frame.f_back


def current_line() -> str:
    """Returns the program's innermost running line, as "my_app/task.py:42", or else ""."""
    frame = next(frames(), None)
    return f"{file_name(frame.f_code.co_filename)}:{frame.f_lineno}" if frame else ""


def is_own(definition: Any) -> bool:
    """Whether a function or a class was written in the program."""
    if isinstance(definition, type) and definition.__flags__ & _MADE_AT_RUN_TIME:
        members = (one for one in vars(definition).values() if not isinstance(one, type))
        module = sys.modules.get(definition.__module__)
        return OWN_MODULE in getattr(module, "__dict__", ()) or any(map(is_own, members))
    namespace = getattr(definition, "__globals__", None)
    return isinstance(namespace, dict) and OWN_MODULE in namespace


def runs_own_code(function: Any) -> bool:
    """Whether calling a function, a partial or an object leads straight to the program's code."""
    function = function.func if isinstance(function, functools.partial) else function
    return is_own(function) or is_own(inspect.getattr_static(type(function), "__call__", None))

"""Knows where the program would catch an error, so that raising it is one more branch."""

import builtins
import collections
import contextlib
import dis
import functools
import inspect
import itertools
import os
import sys
import traceback
from types import CodeType, FrameType
from typing import Any, NamedTuple

from fedcount._no_data import program

# In the globals of a module that ends the run on any error that reaches it.
_BOUNDARY = "ENDS_THE_RUN_ON_ERROR"


class _Handler(NamedTuple):
    """An `except`, or a `with` that suppresses errors, and the lines that it covers.

    Attributes:
      classes: A class, a tuple of them, or the code that names them after `except`.
      last_callee: The code that names the function which it calls last, if it ends in a call.
    """

    first_line: int
    last_line: int
    classes: Any
    last_callee: CodeType | None


_BY_FILE: dict[str, set[_Handler]] = collections.defaultdict(set)


def add(
    file: str, first_line: int, last_line: int, classes: Any, last_callee: CodeType | None = None
) -> None:
    _BY_FILE[file].add(_Handler(first_line, last_line, classes, last_callee))


def entered(manager: Any, first_line: int, last_line: int) -> Any:
    """Returns the context manager of a `with`, and notes it if it suppresses errors."""
    file = sys._getframe(1).f_code.co_filename
    if isinstance(manager, contextlib.suppress):
        add(file, first_line, last_line, vars(manager)["_exceptions"])
    elif _may_suppress(manager):
        add(file, first_line, last_line, Exception)
    return manager


def _may_suppress(manager: Any) -> bool:
    """Whether a context manager of the program's has an `except`, or may return something true."""
    generator = getattr(manager, "__dict__", {}).get("gen")
    if inspect.isgenerator(generator):
        lines = {line for _, _, line in generator.gi_code.co_lines()}
        return any(
            one.first_line in lines for one in _BY_FILE.get(generator.gi_code.co_filename, ())
        )
    leave = getattr(type(manager), "__exit__", None)
    return program.is_own(leave) and _may_return_something(leave.__code__)  # type: ignore[union-attr]


@functools.cache
def _may_return_something(code: CodeType) -> bool:
    for before, step in itertools.pairwise(dis.get_instructions(code)):
        value = step if step.opname == "RETURN_CONST" else before
        if step.opname.startswith("RETURN_") and ("CONST" not in value.opname or value.argval):
            return True
    return False


def would_catch(error: type[BaseException]) -> bool:
    """Whether the program would go on if an error of this class were raised here."""
    for frame, line in traceback.walk_stack(sys._getframe()) if _BY_FILE else ():
        if frame.f_globals.get(_BOUNDARY):
            break
        for handler in tuple(_BY_FILE.get(frame.f_code.co_filename, ())):
            if handler.first_line <= line <= handler.last_line and _takes(handler, frame, error):
                return True
    return False


def is_in_a_future() -> bool:
    """Whether an error raised here would be kept by a pool's future, for the program to look at."""
    frames = (frame.f_globals for frame, _ in traceback.walk_stack(sys._getframe()))
    inside = itertools.takewhile(lambda names: not names.get(_BOUNDARY), frames)
    return any(names.get("__name__") == "concurrent.futures.thread" for names in inside)


def _takes(handler: _Handler, frame: FrameType, error: type[BaseException]) -> bool:
    """Whether a handler catches the error, and doesn't then end the program."""
    classes = _evaluated(handler.classes, frame)
    is_class = all(
        isinstance(one, type) for one in (classes if type(classes) is tuple else [classes])
    )
    if not is_class or not issubclass(error, classes):
        return False
    exits = (
        sys.exit,
        os._exit,
        getattr(builtins, "exit", sys.exit),
        getattr(builtins, "quit", sys.exit),
    )
    callee = _evaluated(handler.last_callee, frame)
    return not any(callee is one for one in exits)


def _evaluated(code: Any, frame: FrameType) -> Any:
    if not isinstance(code, CodeType):
        return code
    try:
        return eval(code, frame.f_globals, dict(frame.f_locals))
    except Exception:  # It names something that isn't defined yet.
        return None

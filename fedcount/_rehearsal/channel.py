"""The child's one channel to its parent, and the ways in which the child ends.

An early end is an exit on the spot. An exception wouldn't do, as strategies catch them.
"""

import contextlib
import copy
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from types import FrameType, ModuleType
from typing import NoReturn

from fedcount._core.app_files import AppFiles
from fedcount._runs.events import End, Event, Failed, FailureKind, Noted

_MOST_CHARACTERS = 1000


class Channel:
    """`send` takes each event. After the last, it returns once the app's processes are ended.

    Attributes:
      on_error: Is told of an exception that ends the program, before the parent is.
    """

    def __init__(self, send: Callable[[Event], None], files: AppFiles) -> None:
        self.emit, self._files = send, files
        self.on_error: Callable[[BaseException], None] = lambda error: None

    def for_failures_only(self) -> "Channel":
        def emit(event: Event) -> None:
            if isinstance(event, End | Noted):
                self.emit(event)

        quiet = copy.copy(self)
        quiet.emit = emit
        return quiet

    def exit(self, event: End) -> NoReturn:
        try:
            for stream in (sys.stdout, sys.stderr):
                with contextlib.suppress(Exception):
                    stream.flush()
            self.emit(event)
        finally:
            os._exit(0)

    def raised(
        self, kind: FailureKind, error: BaseException, client: int | None = None
    ) -> NoReturn:
        self.on_error(error)
        where, code = self._files.innermost(_lines(error))
        text = type(error).__name__
        with contextlib.suppress(Exception):  # An exception's `__str__` may raise too.
            text += f": {error}".removesuffix(": ")
        text = " ".join(text.split())
        if len(text) > _MOST_CHARACTERS:
            text = f"{text[:_MOST_CHARACTERS]}..."
        self.exit(Failed(kind, text, where, code, client, _missing_module(error)))

    def lacks_nodes(self, wanted: int | None, frame: FrameType | None) -> NoReturn:
        where, code = self._files.innermost(_stack(frame))
        text = "more nodes" if wanted is None else f"{wanted:,} nodes"
        self.exit(Failed("nodes", text, where, code))

    def passes_through_app(self, error: BaseException) -> bool:
        frames = traceback.walk_tb(error.__traceback__)
        return any(self._files.is_own(frame.f_code.co_filename) for frame, _ in frames)


def _lines(error: BaseException) -> Iterator[tuple[str, int]]:
    """Yields the lines that led to an error, the innermost first."""
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        yield error.filename, error.lineno
    for frame, number in reversed(list(traceback.walk_tb(error.__traceback__))):
        yield frame.f_code.co_filename, number
    yield from _stack(sys._getframe())


def _stack(innermost: FrameType | None) -> Iterator[tuple[str, int]]:
    frames = traceback.walk_stack(innermost) if innermost else ()
    return ((frame.f_code.co_filename, number) for frame, number in frames)


def _missing_module(error: BaseException) -> str | None:
    """A module of Flower's that lacks a name is as good as missing: it is another release's."""
    if isinstance(error, AttributeError) and isinstance(error.obj, ModuleType):
        name = error.obj.__name__
    elif isinstance(error, ImportError):
        name = error.name or ""
    else:
        return None
    is_flowers = name.partition(".")[0] == "flwr"
    return name if is_flowers or isinstance(error, ModuleNotFoundError) else None

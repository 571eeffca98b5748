"""The child's one channel to its parent, and the ways in which the child ends.

An early end is an exit on the spot. An exception wouldn't do, as strategies catch them.
"""

import contextlib
import copy
import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from types import FrameType
from typing import NoReturn

from fedcount._core.app_files import AppFiles
from fedcount._rehearsal import wrong_names
from fedcount._runs.events import End, Event, Failed, FailureKind
from fedcount._runs.prediction_events import Note

_MOST_CHARACTERS = 1000


class Channel:
    """Sends events to the parent. After the last, `send` returns once the app's processes end.

    Attributes:
      on_error: Is told of an exception that ends the program, before the parent is.
    """

    def __init__(self, send: Callable[[Event], None], files: AppFiles) -> None:
        self.emit, self._files = send, files
        self.on_error: Callable[[BaseException], None] = lambda error: None

    def for_failures_only(self) -> "Channel":
        def emit(event: Event) -> None:
            if isinstance(event, End | Note):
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
        failure = Failed(kind, text, where, code, client, functions=self._own_functions(error))
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        library = wrong_names.library_of(error, self._files)
        self.exit(failure._replace(missing_module=missing, library=library))

    def unstarted(self, reason: str) -> NoReturn:
        """Ends a program that is not the one which starts a run. The parent looks for that one."""
        self.on_error(SystemExit(reason))
        self.exit(Failed("unstarted", reason))

    def lacks_nodes(self, wanted: int | None, frame: FrameType | None) -> NoReturn:
        where, code = self._files.innermost(_stack(frame))
        text = "more nodes" if wanted is None else f"{wanted:,} nodes"
        self.exit(Failed("nodes", text, where, code))

    def report_thread_errors(self) -> None:
        """Ends the rehearsal from now on if an exception ends one of the program's threads."""

        def thread_raised(thread: threading.ExceptHookArgs) -> None:
            error = thread.exc_value
            if isinstance(error, Exception) and self.passes_through_app(error):
                self.raised("server", error)
            print_exception(thread)

        print_exception, threading.excepthook = threading.excepthook, thread_raised

    def passes_through_app(self, error: BaseException) -> bool:
        frames = traceback.walk_tb(error.__traceback__)
        return any(self._files.is_own(frame.f_code.co_filename) for frame, _ in frames)

    def _own_functions(self, error: BaseException) -> tuple[str, ...]:
        """Returns the program's functions that led to an error, the innermost first."""
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        own = (one for one in reversed(frames) if self._files.is_own(one.f_code.co_filename))
        return tuple(map(_function_name, own))


def _function_name(frame: FrameType) -> str:
    """Returns MODULE:FUNCTION, as --loader takes it. A constructor goes by its class's name."""
    code = frame.f_code
    module = getattr(frame.f_globals.get("__spec__"), "name", None)
    name = getattr(code, "co_qualname", code.co_name)
    if not hasattr(code, "co_qualname") and "self" in frame.f_locals:  # Before Python 3.11.
        name = f"{type(frame.f_locals['self']).__name__}.{name}"
    script = os.path.basename(code.co_filename).partition(".")[0]
    return f"{module or script}:{name.removesuffix('.__init__')}"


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

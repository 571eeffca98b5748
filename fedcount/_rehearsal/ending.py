"""The child's reports to its parent, and the ways in which it ends.

An early end is an exit on the spot. An exception wouldn't do, as strategies catch them.
"""

import contextlib
import json
import os
import sys
import threading
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn, TextIO

from fedcount._rehearsal import own_files, processes
from fedcount._rehearsal.flower import releases
from fedcount._runs.log_builder import Event
from fedcount._runs.message_log import FailureKind

_MOST_CHARACTERS = 1000


class Ending:
    def __init__(self, events: TextIO, app: Path) -> None:
        self._events, self._app = events, app
        self._lock = threading.RLock()

    def emit(self, event: Event) -> None:
        line = json.dumps(event) + "\n"
        with self._lock:
            self._events.write(line)
            self._events.flush()

    def finished(self) -> None:
        self.emit({"event": "finished"})
        processes.end_descendants(os.getpid())

    def stopped(self, message_type: str, model_bytes: int) -> NoReturn:
        """Also says what the round that isn't rehearsed would have opened with."""
        self._exit({"event": "stopped", "type": message_type, "bytes": model_bytes})

    def refused(self, message: str) -> NoReturn:
        self._exit({"event": "refused", "message": message})

    def raised(
        self, kind: FailureKind, error: BaseException, client: int | None = None
    ) -> NoReturn:
        where, code = own_files.innermost(_lines(error), self._app)
        missing = _missing_module(error)
        text = type(error).__name__
        with contextlib.suppress(Exception):  # An exception's `__str__` may raise too.
            text += f": {error}".removesuffix(": ")
        text = " ".join(text.split())
        if len(text) > _MOST_CHARACTERS:
            text = f"{text[:_MOST_CHARACTERS]}..."
        self._failed(kind, text, where=where, code=code, client=client, missing_module=missing)

    def lacks_nodes(self, wanted: int | None, frame: FrameType | None) -> NoReturn:
        where, code = own_files.innermost(_stack(frame), self._app)
        text = "more nodes" if wanted is None else f"{wanted:,} nodes"
        self._failed("nodes", text, where=where, code=code)

    def passes_through_app(self, error: BaseException) -> bool:
        frames = traceback.walk_tb(error.__traceback__)
        return any(own_files.is_own(frame.f_code.co_filename, self._app) for frame, _ in frames)

    def _failed(self, kind: FailureKind, error: str, **details: Any) -> NoReturn:
        self._exit({"event": "failed", "failure": {"kind": kind, "error": error, **details}})

    def _exit(self, event: Event) -> NoReturn:
        try:
            for stream in (sys.stdout, sys.stderr):
                with contextlib.suppress(Exception):
                    stream.flush()
            self._lock.acquire()
            self.emit(event)
            processes.end_descendants(os.getpid())
        finally:
            os._exit(0)


def _lines(error: BaseException) -> Iterator[tuple[str, int]]:
    """Yields the lines that led to an error, the innermost first."""
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        yield error.filename, error.lineno
    for frame, number in reversed(list(traceback.walk_tb(error.__traceback__))):
        yield frame.f_code.co_filename, number
    yield from _stack(sys._getframe())


def _stack(innermost: FrameType | None) -> Iterator[tuple[str, int]]:
    return ((frame.f_code.co_filename, frame.f_lineno) for frame in releases.frames(innermost))


def _missing_module(error: BaseException) -> str | None:
    """A module of Flower's that lacks a name is as good as missing: it is another release's."""
    if not isinstance(error, ImportError):
        return None
    is_flowers = (error.name or "").startswith("flwr.")
    return error.name if is_flowers or isinstance(error, ModuleNotFoundError) else None

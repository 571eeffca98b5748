"""Makes sure that output which was lost is an error, and never a success."""

import contextlib
import errno
import io
import os
import sys
from typing import Any

_STDOUT, _STDERR = 1, 2


class _Stdout(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            cause = "it is closed" if error.errno == errno.EBADF else error.strerror
            raise OSError(
                error.errno, f"the output is lost or cut short: {cause}", "stdout"
            ) from None


def prepare() -> None:
    """Makes both streams write UTF-8, and stdout raise where it can't write."""
    # A closed stream's number would go to the next file that is opened.
    if sys.stderr is None:
        _point_nowhere(_STDERR, os.O_WRONLY)
        sys.stderr = open(_STDERR, "w", closefd=False)  # noqa: SIM115
    if sys.stdout is None:
        _point_nowhere(_STDOUT, os.O_RDONLY)
    if sys.stdout is sys.__stdout__ and not os.isatty(_STDOUT):
        # Unbuffered, as under PYTHONUNBUFFERED, Python drops the rest of a short write in silence.
        sys.stdout = io.TextIOWrapper(io.BufferedWriter(_Stdout(_STDOUT, "w", closefd=False)))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def drop_unwritten() -> None:
    """Drops what a stream can't write, or Python would fail again at its exit, with code 120."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            with contextlib.suppress(OSError, ValueError):
                _point_nowhere(stream.fileno(), os.O_WRONLY)


def _point_nowhere(number: int, flags: int) -> None:
    opened = os.open(os.devnull, flags)
    if opened != number:
        os.dup2(opened, number)
        os.close(opened)

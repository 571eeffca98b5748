"""Starts a process that calls `child.main`."""

import os
import subprocess
import sys
from collections.abc import Callable
from typing import IO, Protocol

from fedcount._rehearsal.request import Request

_START = (
    "import sys; sys.path[:] = sys.argv[1:]; del sys.argv[1:];"
    " from fedcount._rehearsal.child import main; main()"
)
_SETTINGS = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONUNBUFFERED": "1",
    "PYTHONIOENCODING": "utf-8:backslashreplace",
}
# OpenMP's threads otherwise spin between a small model's operations, and stall a busy machine.
_DEFAULTS = {"OMP_WAIT_POLICY": "PASSIVE"}


class Process(Protocol):
    """A child that leads a session of its own, with pipes for its streams. As in `Popen`."""

    pid: int
    stdin: IO[bytes] | None
    stdout: IO[bytes] | None
    stderr: IO[bytes] | None

    def poll(self) -> int | None: ...
    def wait(self, timeout: float | None = None) -> int: ...
    def kill(self) -> None: ...


Launcher = Callable[[Request], Process]


def new_interpreter(request: Request) -> Process:
    return subprocess.Popen(
        [sys.executable, "-c", _START, *search_path(request)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=environment(),
        start_new_session=True,
    )


def environment() -> dict[str, str]:
    return _DEFAULTS | os.environ | _SETTINGS


def search_path(request: Request) -> list[str]:
    """The child finds what this process does, but the program's files can't hide a library."""
    paths = [os.path.abspath(path) for path in sys.path if isinstance(path, str)]
    return sorted(paths, key=lambda path: os.path.realpath(path) == request.folder)

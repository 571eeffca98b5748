"""Starts a process that calls `child.main`."""

import os
import shutil
import subprocess
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, Protocol

from fedcount._core.errors import FedcountError, MissingFileError
from fedcount._rehearsal import processes, trackers
from fedcount._rehearsal.request import Request
from fedcount._runs import events

# Any Python can read this. It loads fedcount alone from its folder, so that none of the packages
# beside it hides one of that Python's own.
_START = """\
import sys
if sys.version_info < (3, 10):
    sys.stdout.write({too_old!r} % sys.version_info[:2])
    sys.exit()
import importlib.util
sys.path[:] = sys.argv[1:] or [path for path in sys.path if path]
del sys.argv[1:]
spec = importlib.util.spec_from_file_location("fedcount", {package!r})
sys.modules["fedcount"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["fedcount"])
{statement}
"""
_CHILD = "from fedcount._rehearsal.child import main; main()"
_TOO_OLD = "--python: Python %d.%d is too old, as a rehearsal needs Python 3.10 or later"
_SETTINGS = {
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


class Interpreter(subprocess.Popen[bytes]):
    """A new Python that runs `statement` with fedcount loaded, and leads a session of its own."""

    def __init__(
        self, request: Request, statement: str, settings: dict[str, str], **streams: Any
    ) -> None:
        self._mark = uuid.uuid4().hex
        variables = _environment(request) | settings | {processes.MARK: self._mark}
        command = _command(request, statement)
        super().__init__(command, env=variables, start_new_session=True, **streams)

    def kill(self) -> None:
        """Kills the process, and its daemons too where the child's keeper can't adopt them."""
        super().kill()
        if sys.platform != "linux":
            processes.end_marked(self._mark, processes.orphans())


def new_interpreter(request: Request) -> Process:
    """Starts a child in a new Python."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    try:
        return Interpreter(request, _CHILD, {}, **pipes)
    except OSError as error:
        raise FedcountError(f"{error.filename} can't be started: {error.strerror}") from None


def interpreter(name: str, folder: str) -> str:
    """Finds the Python that a path, an environment's folder or a command's name stands for."""
    path = os.path.join(folder, os.path.expanduser(name))
    places = [path, os.path.join(path, "bin", "python"), os.path.join(path, "Scripts", "python")]
    for place in filter(None, map(shutil.which, [*places, name])):
        return os.path.abspath(place)  # A link is left, as it tells Python its environment.
    raise MissingFileError(f"--python: {name} is no program, and no environment's folder")


def _command(request: Request, statement: str) -> list[str]:
    """Returns the command that runs `statement` in the request's Python, with fedcount loaded."""
    start = _START.format(
        too_old=events.encode(events.Refused(_TOO_OLD)).decode(),
        package=str(Path(__file__).parent.with_name("__init__.py")),
        statement=statement,
    )
    paths = [] if request.python else _search_path(request)
    return [request.python or sys.executable, "-c", start, *paths]


def _environment(request: Request) -> dict[str, str]:
    # Two runs without data go side by side, and PyTorch's threads would compete for the cores.
    threads = {} if request.without_data is None else {"OMP_NUM_THREADS": "1"}
    # A fork server may import a tracker before the child can turn it off.
    switches = {} if request.in_place else trackers.SWITCHES
    return _DEFAULTS | threads | os.environ | _SETTINGS | switches


def _search_path(request: Request) -> list[str]:
    """Returns this process's `sys.path`, with the program's folder last so it hides no library."""
    paths = [os.path.abspath(path) for path in sys.path if isinstance(path, str)]
    return sorted(paths, key=lambda path: os.path.realpath(path) == request.folder)

"""Another Python, in whose child processes `_frameworks/standalone.py` builds `file.py:name`."""

import contextlib
import pickle
import subprocess
import weakref
from pathlib import Path
from typing import Any

from fedcount._core.errors import FedcountError
from fedcount._frameworks import standalone

Reply = tuple[Any, ...]

# Any Python can read this. The working folder leaves the path, where it could hide a library.
_START = """\
import sys
if sys.version_info < (3, 7):
    sys.exit("Python %d.%d is too old; fedcount needs 3.7 or later there" % sys.version_info[:2])
sys.path[:] = [path for path in sys.path if path]
import importlib.util
spec = importlib.util.spec_from_file_location("_fedcount_standalone", sys.argv[1])
module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(module)
module.serve(sys.argv[2])
"""
_SECONDS_TO_EXIT = 5


class Child:
    """A process that imports from `folder`. It ends when this object is dropped."""

    def __init__(self, python: str, folder: Path) -> None:
        self._python = python
        command = [python, "-u", "-c", _START, standalone.__file__, str(folder)]
        try:
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        except OSError as error:
            raise FedcountError(f"{python} can't be started: {error.strerror}") from None
        self._end = weakref.finalize(self, _end, self._process)

    @property
    def is_running(self) -> bool:
        return self._end.alive

    def ask(self, *request: object) -> Reply:
        assert self._process.stdin and self._process.stdout
        try:
            self._process.stdin.write(pickle.dumps(request, standalone.PICKLE_PROTOCOL))
            self._process.stdin.flush()
            # A program that is no Python may print anything, and that is not to be unpickled.
            if self._process.stdout.peek(1).startswith(pickle.PROTO):  # type: ignore[attr-defined]
                reply: Reply = pickle.load(self._process.stdout)
                return reply
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            pass
        self._end()
        raise FedcountError(
            f"{self._python} gave no answer, and ended with status {self._process.returncode};"
            " it must be Python 3.7 or later, and any error of its own is above"
        )


def _end(process: "subprocess.Popen[bytes]") -> None:
    for stream in (process.stdin, process.stdout):
        assert stream
        with contextlib.suppress(OSError):
            stream.close()
    try:
        process.wait(_SECONDS_TO_EXIT)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


class Interpreter:
    """Keeps a child for each folder, as two checkouts may each have a `model.py`."""

    def __init__(self, python: str) -> None:
        self._python = python
        self._children: dict[Path, Child] = {}

    def child(self, folder: Path) -> Child:
        if folder not in self._children or not self._children[folder].is_running:
            self._children[folder] = Child(self._python, folder)
        return self._children[folder]

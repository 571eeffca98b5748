"""Starts children as forks of a process that has imported their libraries, in the parent.

`multiprocessing` has one fork server for each process, with that process's environment and its
`__main__`. So ours belongs to a helper, `fork_helper`, which is started as a child would be.
"""

import contextlib
import functools
import json
import multiprocessing
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import IO, NamedTuple, TypeVar

from fedcount._core.errors import FedcountError
from fedcount._rehearsal import failures, fork_files, launching, preloading, processes, programs
from fedcount._rehearsal.request import Request

_Result = TypeVar("_Result")
_START = "from fedcount._rehearsal.fork_helper import main; main()"
_GRACE_SECONDS = 3.0


class _Helper(NamedTuple):
    """The helper's process, the socket to it, and its temporary folder."""

    process: launching.Interpreter
    requests: socket.socket
    temporary: str


class ForkServer:
    """Serves the rehearsals of one program. Closing it ends all of its processes."""

    def __init__(self) -> None:
        self._is_usable = "forkserver" in multiprocessing.get_all_start_methods()
        self._is_closed = False
        self._helper: _Helper | None = None
        self._lock = threading.Lock()

    def run(self, rehearse: Callable[[launching.Launcher], _Result]) -> _Result:
        """Returns or raises what `rehearse` does with a new interpreter for each child.

        Where a fork may have gone otherwise, it is done again with those: if the program changed
        what the libraries were imported with, or if it failed, as one that uses a GPU may.
        """
        if not self._is_usable:
            return rehearse(launching.new_interpreter)
        forks: list[_Fork] = []
        try:
            result = rehearse(functools.partial(self._launch, forks))
            if all(fork.poll() != preloading.STALE for fork in forks):
                return result
        except FedcountError as error:
            if not forks or self._is_closed or isinstance(error, failures.TimedOutError):
                raise
        self._is_usable = all(fork.poll() != preloading.STALE for fork in forks)
        result = rehearse(launching.new_interpreter)
        self._is_usable = False  # Only the fork failed.
        return result

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        if self._helper is None:
            return
        helper, requests, temporary = self._helper
        processes.end_descendants(helper.pid)
        with requests, contextlib.suppress(OSError, subprocess.TimeoutExpired):
            requests.send(b".")  # Without pipes, this tells it to collect those, and to exit.
            helper.wait(_GRACE_SECONDS)
        helper.kill()
        helper.wait()
        shutil.rmtree(temporary, ignore_errors=True)

    def _launch(self, forks: list["_Fork"], request: Request) -> launching.Process:
        with contextlib.suppress(OSError, EOFError), contextlib.ExitStack() as ours:
            with self._lock, contextlib.ExitStack() as theirs:
                if self._is_closed:
                    raise FedcountError("the rehearsal has ended")
                self._helper = self._helper or _start_helper(request)
                pipes = [os.pipe() for _ in range(4)]
                pipes[0] = pipes[0][::-1]  # The child reads stdin, and writes to the others.
                streams: list[IO[bytes]] = [
                    ours.enter_context(open(end, "rb" if at else "wb"))
                    for at, (end, _) in enumerate(pipes[:3])
                ]
                status = ours.enter_context(Connection(pipes[3][0], writable=False))
                for _, end in pipes:
                    theirs.callback(os.close, end)
                socket.send_fds(self._helper.requests, [b"."], [end for _, end in pipes])
            forks.append(fork := _Fork(streams, status))
            ours.pop_all()
            return fork
        if self._is_closed:
            raise FedcountError("the rehearsal has ended")
        # The helper has failed. A new interpreter will say why, if it must.
        self._is_usable = False
        return launching.new_interpreter(request)


class _Fork:
    """A `launching.Process`. The helper sends its id, and later its exit code, through `status`."""

    def __init__(self, streams: list[IO[bytes]], status: Connection) -> None:
        self.stdin: IO[bytes] | None = streams[0]
        self.stdout: IO[bytes] | None = streams[1]
        self.stderr: IO[bytes] | None = streams[2]
        self.pid: int = status.recv()
        self._status = status
        self._code: int | None = None
        self._lock = threading.Lock()

    def poll(self, timeout: float | None = 0) -> int | None:
        with self._lock:
            if self._code is None and self._status.poll(timeout):
                with self._status:
                    try:
                        self._code = self._status.recv()
                    except EOFError:
                        self._code = -signal.SIGKILL
            return self._code

    def wait(self, timeout: float | None = None) -> int:
        if (code := self.poll(timeout)) is None:
            raise subprocess.TimeoutExpired("a rehearsal", timeout or 0)
        return code

    def kill(self) -> None:
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)


def _start_helper(request: Request) -> _Helper:
    temporary = tempfile.mkdtemp(prefix="fedcount-")
    settings = {preloading.PLAN: json.dumps(programs.preloads(request)._asdict())}
    settings[fork_files.FOLDER] = temporary
    ours, theirs = socket.socketpair()
    streams = {"stdin": theirs.fileno(), "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with theirs, contextlib.ExitStack() as on_error:
        on_error.callback(os.rmdir, temporary)
        process = launching.Interpreter(request, _START, settings, **streams)
        on_error.pop_all()
    return _Helper(process, ours, temporary)

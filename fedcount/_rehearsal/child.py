"""The process in which a program runs. It reads a request on stdin, and writes events on stdout.

It needs only the standard library, NumPy and the program's own packages.
"""

import dataclasses
import importlib.machinery
import json
import os
import subprocess
import tempfile
import threading
from typing import Any

from fedcount._core.app_files import AppFiles
from fedcount._core.errors import FedcountError
from fedcount._rehearsal import programs, workspace
from fedcount._rehearsal.channel import Channel
from fedcount._rehearsal.request import Request
from fedcount._rehearsal.session import Session
from fedcount._runs import events


def main() -> None:
    parent = _Parent()
    files = AppFiles(parent.request.folder, *parent.request.other_folders)
    _write_no_bytecode(files)
    channel = Channel(parent.send, files)
    try:
        programs.run(Session(parent.request, files, channel, parent.helper))
    except FedcountError as error:
        channel.exit(events.Refused(str(error)))
    channel.emit(events.Finished())


class _Parent:
    """Takes stdin and stdout. The program gets no input, and all that it prints goes to stderr."""

    def __init__(self) -> None:
        self._input = os.fdopen(os.dup(0), "rb", buffering=0)
        self._output = os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        request, space, helper = json.loads(self._input.readline())
        self.helper = [*helper, str(os.getpid())]
        # This has to come before the first thread.
        copies = workspace.enter(workspace.Workspace(*space)) if space else []
        self.request = Request.decoded(request)
        if copies:
            self.request = dataclasses.replace(
                self.request, folder=copies[0], other_folders=copies[1:]
            )
        self._may_end = threading.Event()
        self._new_lock()
        self._lock_file = tempfile.TemporaryFile()  # noqa: SIM115
        if hasattr(os, "fork"):
            os.register_at_fork(after_in_child=self._new_lock)
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, event: events.Event) -> None:
        """Any thread of this process or of its forks may call this."""
        line = memoryview(events.encode(event))
        with self._lock:
            self._lock_out_forks(True)
            while line:
                line = line[os.write(self._output, line) :]
            if isinstance(event, events.End):
                # Once this process is gone, the parent could no longer find its descendants.
                self._may_end.wait()
            self._lock_out_forks(False)

    def _new_lock(self) -> None:
        self._lock = threading.RLock()

    def _lock_out_forks(self, is_wanted: bool) -> None:
        if hasattr(os, "fork"):
            os.lockf(self._lock_file.fileno(), os.F_LOCK if is_wanted else os.F_ULOCK, 0)

    def _listen(self) -> None:
        """The pipe closes however the parent ends, by SIGKILL too."""
        while self._input.read(1):
            self._may_end.set()
        try:
            subprocess.run([*self.helper, "end"], check=False)
        finally:
            os._exit(1)


def _write_no_bytecode(files: AppFiles) -> None:
    """Libraries still get theirs: without it, each rehearsal would compile PyTorch again."""
    loader: Any = importlib.machinery.SourceFileLoader
    write = loader.set_data

    def set_data(self: Any, path: str, *args: Any, **kwargs: Any) -> None:
        if not files.is_own(path):
            write(self, path, *args, **kwargs)

    loader.set_data = set_data
    # For the interpreters that the app starts, such as a data loader's workers.
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"

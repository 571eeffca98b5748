"""The process in which a program runs. It reads a request on stdin, and writes events on stdout.

It needs only the standard library, NumPy and the program's own packages.
"""

import json
import os
import tempfile
import threading
from collections.abc import Callable

from fedcount._core.app_files import AppFiles
from fedcount._core.errors import FedcountError
from fedcount._rehearsal import programs, trackers, workspace
from fedcount._rehearsal.channel import Channel
from fedcount._rehearsal.request import Request
from fedcount._rehearsal.session import Session
from fedcount._rehearsal.workspace import caches, keeper
from fedcount._runs import events


def main(before_program: Callable[[], None] = lambda: None) -> None:
    """Takes stdin and stdout. The program gets no input, and all that it prints goes to stderr."""
    from_parent, to_parent = os.fdopen(os.dup(0), "rb", buffering=0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    # The parent sends no more until the run has ended, so a buffer takes nothing but this line.
    with open(from_parent.fileno(), "rb", closefd=False) as buffered:
        encoded, fields, helper = json.loads(buffered.readline())
    space = workspace.Workspace(*fields) if fields else None
    parent = _Parent(keeper.split(from_parent, space, helper), to_parent)
    request = Request.decoded(encoded)
    files = AppFiles(request.folder, *request.other_folders)
    caches.divert_bytecode(space, files.is_own)
    if space:
        trackers.silence(space.part("trackers"))
    before_program()
    channel = Channel(parent.send, files)
    try:
        programs.run(Session(request, files, channel, [*helper, str(os.getpid())]))
    except FedcountError as error:
        channel.exit(events.Refused(str(error)))
    channel.emit(events.Finished())


class _Parent:
    """The program's two descriptors to its parent."""

    def __init__(self, to_read: int, to_write: int) -> None:
        self._to_read, self._to_write = to_read, to_write
        self._new_lock()
        self._lock_file = tempfile.TemporaryFile()  # noqa: SIM115
        if hasattr(os, "fork"):
            os.register_at_fork(after_in_child=self._new_lock)

    def send(self, event: events.Event) -> None:
        """Sends `event` to the parent. Any thread of this process or its forks may call this."""
        line = memoryview(events.encode(event))
        with self._lock:
            self._lock_out_forks(True)
            while line:
                line = line[os.write(self._to_write, line) :]
            if isinstance(event, events.End):
                # The parent now ends the program's processes, and says if this one may wind down.
                os.read(self._to_read, 1)
            self._lock_out_forks(False)

    def _new_lock(self) -> None:
        self._lock = threading.RLock()

    def _lock_out_forks(self, is_wanted: bool) -> None:
        if hasattr(os, "fork"):
            os.lockf(self._lock_file.fileno(), os.F_LOCK if is_wanted else os.F_ULOCK, 0)

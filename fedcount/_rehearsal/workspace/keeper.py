"""Splits the child in two: the program's process, and a keeper that outlives all that it starts.

The keeper runs none of the program, so no crash reaches it. On Linux it adopts each process whose
parent is gone, so a daemon stays its descendant. It exits as the program did, once it has ended
what is left. If fedcount itself is killed, it ends them all, and removes the workspace.
"""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from typing import IO, NoReturn

from fedcount._rehearsal import workspace
from fedcount._rehearsal.workspace import libc

_ADOPT_ORPHANS = 36


def split(parent: IO[bytes], space: workspace.Workspace | None, helper: Sequence[str]) -> int:
    """Returns in the program's process, a descriptor with all that `parent` goes on to say.

    `helper` is the command that runs `processes.py` with the parent's Python.
    """
    keeper = _Keeper(space, helper)
    to_read, to_write = os.pipe()
    if not hasattr(os, "fork"):
        threading.Thread(target=keeper.listen, args=[parent, to_write], daemon=True).start()
        return to_read
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            libc.call("prctl", _ADOPT_ORPHANS, 1, 0, 0, 0)
    # Through this, the keeper removes the workspace from outside any overlay.
    temporary = os.open(os.path.dirname(space.root), os.O_RDONLY) if space else -1
    entered = workspace.Entered(space) if space else None
    if program := os.fork():
        if entered:
            os.fchdir(temporary)
            entered.guard()
        threading.Thread(target=keeper.listen, args=[parent, to_write], daemon=True).start()
        keeper.outlive(program)
    parent.close()
    os.close(to_write)
    if entered:
        os.close(temporary)
        entered.confine()
    return to_read


class _Keeper:
    def __init__(self, space: workspace.Workspace | None, helper: Sequence[str]) -> None:
        self._space = space
        self._end_command = [*helper, str(os.getpid()), "end"]
        self._ending = threading.Lock()

    def listen(self, parent: IO[bytes], to_program: int) -> None:
        """Passes on what the parent says. The pipe closes however it ends, by SIGKILL too."""
        while word := parent.read(1):
            os.write(to_program, word)
        with self._ending:
            try:
                subprocess.run(self._end_command, check=False)
                if self._space:
                    self._space._replace(root=os.path.basename(self._space.root)).remove()
                if hasattr(os, "killpg"):  # Where none is adopted, only its group tells an orphan.
                    os.killpg(os.getpid(), signal.SIGKILL)
            finally:
                os._exit(1)

    def outlive(self, program: int) -> NoReturn:
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)  # The program may signal its whole group.
        ended, status = os.wait()
        while ended != program:
            ended, status = os.wait()
        with self._ending:
            if _has_children():
                subprocess.run(self._end_command, check=False)
                _has_children()
            if os.WIFSIGNALED(status):
                _die_by(os.WTERMSIG(status))
            os._exit(os.WEXITSTATUS(status))


def _has_children() -> bool:
    """Collects those that have ended, and returns whether any is left."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def _die_by(number: int) -> None:
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)

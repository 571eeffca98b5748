"""Watches and ends a child and all that it started.

A child has no psutil, so it runs this file with the parent's Python: as `PID end` to end what is
left of its processes, and as `PID idle SECONDS` to wait until none of them is at work.
"""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Iterable

import psutil

_LOOK_SECONDS = 0.25
# A process that uses less of a core than this only polls.
_IDLE_SHARE = 0.05
# A process that waits for a disk dies only after that.
_DYING_SECONDS = 5.0
# The variable of the environment whose value tells one child's descendants.
MARK = "FEDCOUNT_REHEARSAL"


def end(pid: int) -> None:
    """Ends a process, its descendants and its process group."""
    with contextlib.suppress(psutil.Error):
        root = psutil.Process(pid)
        root.suspend()  # If it exited now, the descendants that it has adopted would be lost.
        end_descendants(pid)
        root.kill()
    end_group(pid)


def end_descendants(pid: int) -> None:
    """Returns once they are dead, also those that have left the group or were started meanwhile."""
    deadline = time.monotonic() + _DYING_SECONDS
    while (living := list(filter(_is_alive, _family(pid)[1:]))) and time.monotonic() < deadline:
        for process in living:
            with contextlib.suppress(psutil.Error):
                process.kill()
        time.sleep(0.005)


def children(pid: int) -> list[int]:
    """Returns the ids of a process's own children."""
    with contextlib.suppress(psutil.Error):
        return [child.pid for child in psutil.Process(pid).children()]
    return []


def end_marked(mark: str, candidates: Iterable[psutil.Process]) -> None:
    """Ends those that were started with this `MARK`. It finds daemons where none is adopted."""
    for process in candidates:
        with contextlib.suppress(psutil.Error):
            if process.environ().get(MARK) == mark:
                process.kill()


def orphans() -> list[psutil.Process]:
    """Returns the processes whose parents are gone, and their descendants."""
    return _family(1)[1:]


def wait_until_idle(pid: int, seconds: float) -> None:
    """Returns once the process and its descendants have done next to nothing for so long."""
    since, used = time.monotonic(), 0.0
    while time.monotonic() - since < seconds:
        time.sleep(_LOOK_SECONDS)
        before, used, running = used, 0.0, 0
        for process in _family(pid):
            with contextlib.suppress(psutil.Error):
                if __file__ not in process.cmdline():
                    used += sum(process.cpu_times()[:2])
                    running += process.status() in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)
        if running or abs(used - before) > _IDLE_SHARE * _LOOK_SECONDS:
            since = time.monotonic()


def end_group(leader: int) -> None:
    """Ends the process group that `leader` started, itself included."""
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            os.killpg(leader, signal.SIGKILL)


def _is_alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    return False


def _family(pid: int) -> list[psutil.Process]:
    with contextlib.suppress(psutil.Error):
        root = psutil.Process(pid)
        return [root, *(one for one in root.children(recursive=True) if one.pid != os.getpid())]
    return []


if __name__ == "__main__":
    child = int(sys.argv[1])
    if sys.argv[2] == "idle":
        wait_until_idle(child, float(sys.argv[3]))
    else:
        end_descendants(child)

"""Watches and ends a child and all that it started.

A child has no psutil, so it runs this file with the parent's Python: as `PID end` when its parent
is gone, and as `PID idle SECONDS` to wait until none of its processes is at work.
"""

import contextlib
import os
import signal
import sys
import time

import psutil

_LOOK_SECONDS = 0.25
# A process that uses less of a core than this only polls.
_IDLE_SHARE = 0.05


def end_descendants(pid: int, *, and_itself: bool = False) -> None:
    """Reaches even those that have left the process group. A process ends before its children."""
    for process in _family(pid)[0 if and_itself else 1 :]:
        with contextlib.suppress(psutil.Error):
            process.kill()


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
        end_group(child)

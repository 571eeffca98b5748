"""Ends a child and all that it started. A child whose parent is gone runs this file on itself."""

import contextlib
import os
import signal
import sys

import psutil


def end_descendants(pid: int) -> None:
    """Reaches even those that have left the process group."""
    with contextlib.suppress(psutil.Error):
        for descendant in psutil.Process(pid).children(recursive=True):
            if descendant.pid != os.getpid():
                with contextlib.suppress(psutil.Error):
                    descendant.kill()


def end_group(leader: int) -> None:
    """Ends the process group that `leader` started, itself included."""
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            os.killpg(leader, signal.SIGKILL)


if __name__ == "__main__":
    end_descendants(int(sys.argv[1]))
    end_group(int(sys.argv[1]))

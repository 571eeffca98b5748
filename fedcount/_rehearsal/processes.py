"""Ends a process's descendants."""

import contextlib
import os
import signal
import sys
from pathlib import Path


def end_descendants(pid: int) -> None:
    """Reaches even those that have left the process group, where Linux lists them."""
    found, pending = [], [pid]
    while pending:
        with contextlib.suppress(OSError):
            for listing in Path(f"/proc/{pending.pop()}/task").glob("*/children"):
                with contextlib.suppress(OSError):
                    children = list(map(int, listing.read_text().split()))
                    found += children
                    pending += children
    for descendant in found:
        with contextlib.suppress(OSError):
            os.kill(descendant, signal.SIGKILL)


def end_group(leader: int) -> None:
    """Ends the process group that `leader` started, itself included."""
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            os.killpg(leader, signal.SIGKILL)

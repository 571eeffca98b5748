"""Keeps two runs that go side by side within the machine's memory.

The second of the two watches what it takes. Past its share it ends, and is run again alone.
"""

import contextlib
import math
import os
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fedcount._runs.events import Finished
from fedcount._runs.prediction_events import MemoryExceeded

# The first run takes about as much as the second, and each may still double between two looks.
_SHARE_OF_A_SECOND_RUN = 1 / 5
_SECONDS_BETWEEN_LOOKS = 0.1


def for_a_second_run() -> int:
    """Returns the bytes that a run may take beside another."""
    import psutil  # Only the parent has it.

    free = psutil.virtual_memory().available
    for limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):  # A container's limit, if it has one.
            free = min(free, int(Path(limit).read_text()))
    return int(free * _SHARE_OF_A_SECOND_RUN)


def exit_beyond(most_bytes: int, emit: Callable[[Any], None]) -> None:
    """Ends this process once its peak memory is over `most_bytes`. On Windows it ends at once."""

    def watch() -> None:
        while _peak_bytes() <= most_bytes:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        emit(MemoryExceeded())
        emit(Finished())
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()


def _peak_bytes() -> float:
    if sys.platform == "win32":
        return math.inf
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit

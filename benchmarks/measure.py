"""Times functions and processes, and prints the results as Markdown."""

import concurrent.futures
import contextlib
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import psutil

FEDCOUNT = str(Path(sys.executable).with_name("fedcount"))

# A child's peak memory starts at its parent's, so a small parent does the measuring.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
sys.exit(status != 0)
"""


def seconds(*functions: Callable[[], object], repeats: int = 7) -> list[float]:
    """Takes turns, so that a busy spell hits all alike, and returns each one's best."""
    timers = [timeit.Timer(function, "gc.enable()") for function in functions]
    loops = []
    for function in functions:
        start = time.perf_counter()
        function()
        loops.append(max(1, int(0.1 / (time.perf_counter() - start))))
    rounds = [[t.timeit(n) / n for t, n in zip(timers, loops, strict=True)] for _ in range(repeats)]
    return [min(times) for times in zip(*rounds, strict=True)]


def processes(*commands: Sequence[object], repeats: int = 7) -> list[tuple[float, float]]:
    """Returns each command's median seconds and peak bytes of memory, taking turns."""

    def once(command: Sequence[object]) -> list[float]:
        launcher = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
        return [float(figure) for figure in subprocess.check_output(launcher).split()]

    rounds = [[once(command) for command in commands] for _ in range(repeats)]
    return [
        (statistics.median(run[0] for run in runs), statistics.median(run[1] for run in runs))
        for runs in zip(*rounds, strict=True)
    ]


def peak_of_descendants(function: Callable[[], object]) -> int:
    """Calls a function, and returns the most bytes that the processes it starts hold together.

    It samples them, as the kernel tells a parent nothing of a process that is killed with its own
    parent, as a rehearsal's are. On Linux, a page that several of them share counts once.
    """
    earlier, peak = set(psutil.Process().children(recursive=True)), 0
    with concurrent.futures.ThreadPoolExecutor() as pool:
        call = pool.submit(function)
        while not concurrent.futures.wait([call], timeout=0.2).done:
            held = 0
            for process in set(psutil.Process().children(recursive=True)) - earlier:
                with contextlib.suppress(psutil.Error):
                    memory = process.memory_full_info()
                    held += getattr(memory, "pss", memory.rss)
            peak = max(peak, held)
    call.result()
    return peak


def time_text(duration: float) -> str:
    scale, unit = (1, "s") if duration >= 1 else (1e3, "ms") if duration >= 1e-3 else (1e6, "µs")
    return f"{duration * scale:.3g} {unit}"


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n## {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)

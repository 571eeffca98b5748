"""Shows on stderr how far some work has got: a bar in a terminal, and lines in a log."""

import contextlib
import functools
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from fedcount._cli import output
from fedcount._core.text import visible

_QUIET_SECONDS = 1.0
_SECONDS_BETWEEN_LINES = 5.0


@contextlib.contextmanager
def shown() -> Iterator[Callable[[str, float | None], None]]:
    """Yields a function of a text and the share that is done, if known. Quick work is silent."""
    is_terminal = sys.stderr.isatty()
    due = time.monotonic() + (_QUIET_SECONDS if is_terminal else _SECONDS_BETWEEN_LINES)

    @functools.cache
    def bar() -> Callable[..., Any]:
        from rich import console, progress

        label = progress.TextColumn("{task.description}", markup=False)
        columns = label, progress.BarColumn(), progress.TimeElapsedColumn()
        terminal = console.Console(file=sys.stderr)
        bars = progress.Progress(
            *columns, console=terminal, transient=True, redirect_stdout=False, redirect_stderr=False
        )
        return functools.partial(bars.update, stack.enter_context(bars).add_task("", total=None))

    def show(text: str, share: float | None) -> None:
        nonlocal due
        if time.monotonic() < due:
            return
        if is_terminal:
            bar()(description=visible(text), completed=share, total=None if share is None else 1)
        else:
            due = time.monotonic() + _SECONDS_BETWEEN_LINES
            output.say("progress", text if share is None else f"{text}: {share:.0%}")

    with contextlib.ExitStack() as stack:
        yield show


@contextlib.contextmanager
def of_tasks() -> Iterator[Callable[[str, int], Callable[[int], None]]]:
    """Yields a function that starts a task of some size, and returns one that advances it."""

    def start(label: str, total: int) -> Callable[[int], None]:
        done = 0

        def advance(amount: int) -> None:
            nonlocal done
            done += amount
            show(label, done / max(total, 1))

        return advance

    with shown() as show:
        yield start

"""Shows how far a rehearsal has got."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

import click

from fedcount._cli import output
from fedcount._core import units

_QUIET_SECONDS = 2.0
_SECONDS_BETWEEN_LINES = 10.0


@contextlib.contextmanager
def shown() -> Iterator[Callable[[int, int], None]]:
    """An app needn't say how many rounds it has, so there is no bar to fill."""
    started = time.monotonic()
    is_terminal = sys.stderr.isatty()
    due = started + (_QUIET_SECONDS if is_terminal else _SECONDS_BETWEEN_LINES)
    has_line = False

    def show(number: int, messages: int) -> None:
        nonlocal due, has_line
        now = time.monotonic()
        if now < due:
            return
        stage = f"round {number:,}, {units.plural(messages, 'message')}" if messages else "starting"
        text = f"{stage}, {now - started:.0f} s"
        if is_terminal:
            has_line = True
            click.echo(f"\rrehearsing: {text}\x1b[K", nl=False, err=True)
        else:
            due = now + _SECONDS_BETWEEN_LINES
            output.say("progress", text)

    try:
        yield show
    finally:
        if has_line:
            click.echo("\r\x1b[K", nl=False, err=True)

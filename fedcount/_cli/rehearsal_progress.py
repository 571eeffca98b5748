"""Shows how far a rehearsal has got."""

import contextlib
from collections.abc import Callable, Iterator

from fedcount._cli import progress
from fedcount._core import units


@contextlib.contextmanager
def shown() -> Iterator[Callable[[int, int], None]]:
    """Yields a function to call with the round, and the number of messages so far."""
    with progress.shown() as show:
        yield lambda number, messages: show(
            f"round {number:,}, {units.plural(messages, 'message')}" if messages else "starting",
            None,
        )

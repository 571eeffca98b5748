"""What is kept apart for the server, and for each turn of a client."""

import collections
import contextlib
import dataclasses
import threading
from collections.abc import Iterator
from typing import Any


@dataclasses.dataclass
class Party:
    """The server, one turn of a client, or the whole of a program that has no turns.

    Attributes:
      marks_made: How many values it has marked.
      decisions: How many tests of marked values it has made.
      tests: How many of those it has made at each place.
      loops: The running loops of unknown length, the innermost last.
      fresh_generators: The global random generators that the data can't have used since they
        were seeded.
      probed_sides: For each running `if` that may only log, the side that its tests were given.
      effects: How many calls that do more than log were made inside such an `if`.
      last_choice: The line at which a marked value last chose among things.
      memo: What a library's module remembers until the turn ends.
    """

    client: int | None = None
    marks_made: int = 0
    decisions: int = 0
    tests: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    loops: list[Any] = dataclasses.field(default_factory=list)
    fresh_generators: set[str] = dataclasses.field(
        default_factory=lambda: {"random", "numpy", "torch"}
    )
    probed_sides: list[dict[str, int]] = dataclasses.field(default_factory=list)
    effects: int = 0
    last_choice: str = ""
    memo: dict[Any, Any] = dataclasses.field(default_factory=dict)

    def is_first_time(self, action: str, thing: object) -> bool:
        """Whether this is the turn's first `action` on `thing`."""
        is_first = (action, id(thing)) not in self.memo
        self.memo[action, id(thing)] = thing
        return is_first


_SERVER = Party()
_THREAD = threading.local()


def current() -> Party:
    return getattr(_THREAD, "party", None) or _SERVER


@contextlib.contextmanager
def of_client(client: int) -> Iterator[Party]:
    """Makes a new party the current one of this thread."""
    _THREAD.party = party = Party(client)
    try:
        yield party
    finally:
        _THREAD.party = None

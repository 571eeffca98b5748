"""Sends the parent what a run has to say beside its messages."""

from collections.abc import Callable
from typing import Any

from fedcount._runs.prediction_events import Note

_listeners: list[Callable[[Any], None]] = []
# Named tuples of two classes may be equal, so each is kept with its class.
_sent: set[tuple[type, Note]] = set()


def listen(emit: Callable[[Any], None]) -> None:
    _listeners.append(emit)


def report(note: Note) -> None:
    """Sends a note, unless it has been sent before."""
    if (type(note), note) not in _sent:
        _sent.add((type(note), note))
        for emit in _listeners:
            emit(note)

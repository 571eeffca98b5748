"""Gets marks and unknowns into Flower's messages, through its strategies and mods, and out again.

These are the hooks that a `Session` calls in a rehearsal without data.
"""

from collections.abc import Callable
from typing import Any

from fedcount._core.app_files import AppFiles
from fedcount._core.errors import FedcountError
from fedcount._no_data import child
from fedcount._no_data.blame import failed
from fedcount._no_data.child import run_source, turn
from fedcount._no_data.libraries.python import carry_marks as copied
from fedcount._no_data.skipping import Library
from fedcount._no_data.state import app_line
from fedcount._no_data.unknown import Number, is_unknown
from fedcount._rehearsal.flower.without_data import arrays, calls, clients, values
from fedcount._rehearsal.flower.without_data.clients import meet
from fedcount._rehearsal.flower.without_data.messages import receiving, sending
from fedcount._runs.events import Noted

__all__ = [
    "copied",
    "count",
    "failed",
    "install",
    "meet",
    "receiving",
    "run_source",
    "sending",
    "turn",
]


def install(setting: dict[str, Any], own: AppFiles, emit: Callable[[Noted], None]) -> None:
    arrays.install()
    values.install()
    clients.install()
    child.install(setting, own, emit, Library(calls.rule, clients.skipped, store=clients.store))


def count(value: Any, noun: str) -> int:
    """Returns a number of rounds or of clients, or a list's length, unless the data decided it."""
    if isinstance(value, Number) or is_unknown(value):
        raise FedcountError(
            f"{app_line()}: the data decides the number of {noun}; set it outright, or rehearse"
            " with data"
        )
    return int(value) if hasattr(value, "__index__") else len(value)

"""Gets marks and unknowns into Flower's messages, through its strategies and mods, and out again.

These are the hooks that a `Session` calls in a rehearsal without data.
"""

from collections.abc import Callable
from typing import Any

from fedcount._core.app_files import AppFiles
from fedcount._no_data import child
from fedcount._no_data.blame import failed
from fedcount._no_data.child import count, run_source, turn
from fedcount._no_data.libraries.python import carry_marks as copied
from fedcount._no_data.library_hooks import Library
from fedcount._no_data.setting import Setting
from fedcount._rehearsal.flower.without_data import arrays, calls, clients, values
from fedcount._rehearsal.flower.without_data.clients import meet
from fedcount._rehearsal.flower.without_data.messages import receiving, sending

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


def install(setting: Setting, own: AppFiles, emit: Callable[[Any], None]) -> None:
    arrays.install()
    values.install()
    clients.install()
    flower = Library(
        calls.rule,
        skipped=clients.skipped,
        store=clients.store,
        data_modules=("flwr_datasets",),
        read_only=("flwr_datasets",),
        never_stood_in=("flwr",),
    )
    child.install(setting, own, emit, flower)

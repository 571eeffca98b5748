"""Says what is unknown about a message, whichever framework sends it."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from fedcount._core import dtypes
from fedcount._no_data import marks, notes, parties, placeholders, program
from fedcount._no_data.ledger import LEDGER, Source
from fedcount._no_data.made_up import plain
from fedcount._no_data.unknown import Outline, as_unknown, decide, is_unknown, unknown
from fedcount._runs.prediction_events import ClientsDrawn, UnknownSize

# A placeholder's last dimension is its index, from here. Smaller ones are in models already.
_FIRST_INDEX = 4


def unknown_size(path: str, stand_in: Any) -> UnknownSize:
    """Returns the verdict on the tensors at `path`, for which an unknown stands."""
    outline = getattr(stand_in, "_outline", Outline())
    return UnknownSize(path, stand_in._line, outline.shape, outline.dtype)


def line_of_choice(receiver: Any) -> str:
    """Returns the line at which a marked value chose to send a message, or "" if none did.

    A random draw is no such choice. The parent sees whether the clients differ in size.
    """
    party, source = parties.current(), marks.source_in(receiver)
    if source is Source.RANDOM:
        notes.report(ClientsDrawn(program.current_line()))
    if party.client is not None or not (party.loops or source > Source.RANDOM):
        return ""
    lines = [*(loop.cause._line for loop in party.loops), party.last_choice, program.current_line()]
    return next(filter(None, lines), "?")


def with_placeholders(message: Any, replaced: list[Any]) -> Any:
    """Returns a nest of plain values, with a placeholder for each part of unknown size.

    The unknowns are added to `replaced`. `stand_in_for` finds each again.
    """
    stand_in = as_unknown(message)
    if stand_in is None and isinstance(message, Mapping):
        return {plain(key): with_placeholders(one, replaced) for key, one in message.items()}
    if stand_in is None and isinstance(message, list | tuple):
        return marks.rebuilt(message, [with_placeholders(one, replaced) for one in message])
    if stand_in is None:
        hidden = marks.found_in(message, fields=dataclasses.is_dataclass(message))
        stand_in = next(filter(is_unknown, hidden), None)
    if stand_in is None and LEDGER.may_be_none.get(message):
        stand_in = decide(unknown("array", Source.VALUES))
    if stand_in is None:
        return plain(message)
    replaced.append(stand_in)
    dtype = getattr(stand_in, "_outline", Outline()).dtype
    is_whole = dtype is not None and dtypes.kind(dtype) != "float"
    return np.ones(
        placeholders.shape(_FIRST_INDEX + len(replaced) - 1), dtype if is_whole else "float32"
    )


def stand_in_for(shape: Any, replaced: list[Any]) -> Any:
    """Returns the unknown for a placeholder of this shape."""
    at = shape[-1] - _FIRST_INDEX
    return replaced[at] if at >= 0 else unknown("array")
